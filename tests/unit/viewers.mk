# A format registers itself, so nothing would pull it out of the archive.
$(BUILD)/unit/test_viewer_exports: UNIT_LIBS += -Wl,--undefined=perfetto_format
