"""`make bench`: hotmem-pack beside HotMem, as whole processes."""
