// SPDX-License-Identifier: GPL-2.0
// As truth.h, for libstdc++'s containers. Their links are private, so build with -fno-access-control.
#ifndef TRUTH_HH
#define TRUTH_HH

#include <string>
#include <utility>

#include "truth.h"

#define FIELD(type, member) NAMED_FIELD(#type, type, member, #member)

// A map's key may be named as part of its pair or of its node.
#define PAIR "pair|_Rb_tree_node._M_storage|_Hash_node._M_storage"

inline void tell_library_fields()
{
	puts("field _List_node_base|_List_node _M_next 0 8\n"
	     "field _List_node_base|_List_node _M_prev 8 8\n"
	     "field _Fwd_list_node_base|_Fwd_list_node _M_next 0 8\n"
	     "field _Hash_node_base|_Hash_node|__node_base _M_nxt 0 8\n"
	     "field _Rb_tree_node_base|_Rb_tree_node _M_color 0 4\n"
	     "field _Rb_tree_node_base|_Rb_tree_node _M_parent 8 8\n"
	     "field _Rb_tree_node_base|_Rb_tree_node _M_left 16 8\n"
	     "field _Rb_tree_node_base|_Rb_tree_node _M_right 24 8\n"
	     "field hash_code|_Hash_node|_Hash_node_value|_Hash_node_code_cache _M_hash_code 0 8\n"
	     "field long_key|" PAIR " first 0 8\n"
	     "field string_key|" PAIR " first.* 0 32\n"
	     "field basic_string|_Alloc_hider * 0 32\n"
	     "field vector|_Vector_base|_Vector_impl|_Vector_impl_data * 0 24\n"
	     "field shared_ptr|__shared_ptr|__shared_count * 0 16\n"
	     "field _Sp_counted_base|_Sp_counted_ptr_inplace _M_use_count 8 4");
}

// The containers themselves, as opposed to their elements.
template <class... Containers> void tell_containers(const Containers &...containers)
{
	puts("field library * 0 1");
	(objects("library", &containers, 1, sizeof(containers)), ...);
}

inline void tell_key(const long &key) { OBJECTS("long_key", &key, 1); }
inline void tell_key(const std::string &key) { OBJECTS("string_key", &key, 1), OBJECTS("basic_string", &key, 1); }

template <class Tree> void tell_tree_links(const Tree &tree)
{
	for (auto at = tree.begin(); at != tree.end(); ++at)
		OBJECTS("_Rb_tree_node_base", at._M_node, 1);
}

template <class Table> void tell_hash_links(const Table &table)
{
	SCALARS(table._M_h._M_buckets, table.bucket_count());
	for (auto at = table.begin(); at != table.end(); ++at) {
		objects("_Hash_node_base", at._M_cur, 8, 1);
		if constexpr (decltype(table._M_h)::__hash_cached::value)
			OBJECTS("hash_code", &at._M_cur->_M_hash_code, 1);
	}
}

#endif
