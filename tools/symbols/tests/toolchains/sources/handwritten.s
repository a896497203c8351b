# SPDX-License-Identifier: MIT OR GPL-2.0
# Functions as people write them. Each has one nop, after any label that is no function.

	.text
	.globl bare, typed, sized, unwound
bare:
	nop	# in bare
	ret

	.type typed, @function
typed:
	nop	# in typed
	ret

local:
	nop	# in local
	ret

sized:
	ret
within_size:
	nop	# in sized
	ret
	.size sized, . - sized

unwound:
	.cfi_startproc
	ret
within_fde:
	nop	# in unwound
	ret
	.cfi_endproc

dotted:
	ret
dotted.loop:
	nop	# in dotted
	ret

last:
	nop	# in last
	ret
