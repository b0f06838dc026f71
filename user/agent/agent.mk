UNIT_LIBS += -lcurl -lmicrohttpd -linih
