# SPDX-License-Identifier: GPL-2.0
# Reads `objdump -drC`, and prints what the functions that match `roots` reach outside the module.

/^Disassembly of section / { section = $4; sub(/:$/, "", section) }

/^[0-9a-f]+ <.*>:$/ {
	name = $0
	sub(/^[0-9a-f]+ </, "", name)
	sub(/>:$/, "", name)
	inside[name]
	count[section]++
	starts[section, count[section]] = hex($1)
	names[section, count[section]] = name
	if (name ~ roots)
		queue[++queued] = name
	next
}

# A relocation gives the true target of the jump or call before it.
/R_X86_64_/ {
	if (is_branch) {
		target = $0
		sub(/.*R_X86_64_[A-Z0-9]+[ \t]+/, "", target)
		edges[name, edge_count[name]] = target
	}
	next
}

{
	# A jump through a table stays in its function.
	is_branch = $2 ~ /^(call|j[a-z]+)$/ && !($2 == "jmp" && $3 ~ /,8\)$/)
	if (is_branch)
		edges[name, ++edge_count[name]] = $3 ~ /^\*/ ? "an indirect call in " name : section "+0x" $3 " exactly"
}

function hex(text,    value, i) {
	for (i = 1; i <= length(text); i++)
		value = value * 16 + index("0123456789abcdef", substr(text, i, 1)) - 1
	return value + 0
}

# The function that a target such as "memcpy-0x4" or ".text+0x1c" lies in.
function resolve(target,    bias, part, address, i) {
	if (target !~ /^\./) {
		sub(/[-+]0x[0-9a-f]+$/, "", target)
		return target
	}
	bias = sub(/ exactly$/, "", target) ? 0 : 4
	split(target, part, /[-+]0x/)
	address = (target ~ /-0x/ ? -hex(part[2]) : hex(part[2])) + bias
	for (i = count[part[1]]; i > 1 && starts[part[1], i] > address; i--)
		;
	return names[part[1], i]
}

END {
	if (!queued)
		print "no function matches " roots
	for (done = 1; done <= queued; done++) {
		from = queue[done]
		if (!(from in inside))
			print from
		for (edge = 1; edge <= edge_count[from]; edge++) {
			to = resolve(edges[from, edge])
			if (!(to in seen))
				queue[++queued] = to
			seen[to]
		}
	}
}
