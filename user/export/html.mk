# html.c includes these with .incbin, which the compiler's own list of dependencies misses.
$(BUILD)/obj/user/export/html.o $(BUILD)/asan/user/export/html.o: $(wildcard user/export/html/*)
