# SPDX-License-Identifier: GPL-2.0
# Built by `make module`, which also sets BITFIELD_STRUCT to that macro crate's library.

obj-m := ibs.o
ibs-y := src/module/ibs_main.o src/core/src/ibs_core.o src/module/os/helpers.o

# The accessors that bitfield-struct writes lack #[inline], and would be calls in the NMI.
RUSTFLAGS_src/core/src/ibs_core.o := --extern bitfield_struct=$(BITFIELD_STRUCT) \
	-Zcross-crate-inline-threshold=always \
	--emit=metadata=$(obj)/libibs_core.rmeta
RUSTFLAGS_src/module/ibs_main.o := --extern ibs_core=$(obj)/libibs_core.rmeta \
	-L$(dir $(BITFIELD_STRUCT))

export IBS_ABI_RS := $(abspath $(obj))/abi.rs
export IBS_HELPERS_RS := $(abspath $(obj))/helpers.rs

$(obj)/src/core/src/ibs_core.o: $(obj)/abi.rs
$(obj)/src/module/ibs_main.o: $(obj)/src/core/src/ibs_core.o $(obj)/helpers.rs

# zerocopy refuses a struct with padding, which would leak kernel memory or differ on i386.
ibs-derives := zerocopy_derive::FromBytes,zerocopy_derive::IntoBytes,zerocopy_derive::Immutable

quiet_cmd_bindgen_abi = BINDGEN $@
      cmd_bindgen_abi = BINDGEN='$(BINDGEN)' $(src)/scripts/bindgen-abi \
	--with-derive-custom-struct '.*=$(ibs-derives)' > $@

quiet_cmd_bindgen_helpers = BINDGEN $@
      cmd_bindgen_helpers = $(BINDGEN) $< --rust-target 1.85 --use-core --with-derive-default \
	--ctypes-prefix kernel::ffi --no-layout-tests --no-doc-comments --formatter none \
	--blocklist-type '.*_work|.*_struct|notifier_block|page|pid|pt_regs|wait_queue_.*' -o $@

$(obj)/abi.rs: $(src)/include/ibs.h $(src)/scripts/bindgen-abi FORCE
	$(call if_changed,bindgen_abi)

$(obj)/helpers.rs: $(src)/src/module/os/helpers.h FORCE
	$(call if_changed,bindgen_helpers)

targets += abi.rs helpers.rs
