OFI_PROVIDER := build/lib/libfabric/libodl-fi.so
ALL += $(OFI_PROVIDER)

$(OFI_PROVIDER): prov_ofi/front/provider.c prov_ofi/entry.h $(SHIM)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(FRONT_FLAGS) -DODL_CORE_DIR='".."' $(LDFLAGS) -o $@ $(filter %.c,$^) -lfabric
