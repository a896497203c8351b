// SPDX-License-Identifier: GPL-2.0
/* What a task has mapped. */

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>

static void describe_file(struct vm_area_struct *area, struct ibs_mapping *mapping)
{
	struct file *file = area->vm_file;
	/* In an overlay, the file has the contents, and this has the numbers that stat() gives. */
	const struct inode *named = file_user_inode(file);
	const struct inode *inode = file_inode(file);
	struct timespec64 modified = inode_get_mtime(inode);

	mapping->file = get_file(file);
	mapping->offset = (u64)area->vm_pgoff << PAGE_SHIFT;
	mapping->file_size = i_size_read(inode);
	mapping->modified_ns = timespec64_to_ns(&modified);
	mapping->device = new_encode_dev(named->i_sb->s_dev);
	mapping->inode = named->i_ino;
	mapping->may_be_program = S_ISREG(inode->i_mode) &&
				  !(area->vm_flags & (VM_MAYSHARE | VM_IO | VM_PFNMAP));
}

/* The names are those of /proc/PID/maps. */
static void describe_memory(struct vm_area_struct *area, struct ibs_mapping *mapping)
{
	const char *name = area->vm_ops && area->vm_ops->name ? area->vm_ops->name(area) : NULL;

	if (!name && vma_is_initial_heap(area))
		name = "[heap]";
	if (!name && vma_is_initial_stack(area))
		name = "[stack]";
	if (name)
		strscpy(mapping->name, name, sizeof(mapping->name));
#ifdef CONFIG_ANON_VMA_NAME
	else if (area->anon_name)
		snprintf(mapping->name, sizeof(mapping->name), "[anon:%s]", area->anon_name->name);
#endif
}

/* This is an int in older kernels, and in newer ones a seqcount that starts with its count. */
static unsigned int count_of_changes(struct mm_struct *mm)
{
	return *(unsigned int *)&mm->mm_lock_seq;
}

/* `mapping` must be zeroed. */
int ibs_find_mapping(struct task_struct *task, unsigned long address, struct ibs_mapping *mapping)
{
	struct mm_struct *mm = get_task_mm(task);
	struct vm_area_struct *area;

	if (!mm)
		return -ESRCH;
	if (mmap_read_lock_killable(mm)) {
		mmput(mm);
		return -EINTR;
	}
	mapping->changes = count_of_changes(mm);
	area = vma_lookup(mm, address);
	if (area) {
		mapping->start = area->vm_start;
		mapping->end = area->vm_end;
		mapping->changed_at = area->vm_lock_seq;
		mapping->is_readable = area->vm_flags & VM_READ;
		mapping->is_writable = area->vm_flags & VM_WRITE;
		mapping->is_executable = area->vm_flags & VM_EXEC;
		mapping->is_shared = area->vm_flags & VM_MAYSHARE;
		if (area->vm_file)
			describe_file(area, mapping);
		else
			describe_memory(area, mapping);
	}
	mmap_read_unlock(mm);
	mmput(mm);
	return 0;
}

/* Gives the index in `buffer` at which the path starts. It ends with the buffer. */
long ibs_file_path(struct file *file, unsigned char *buffer, int size)
{
	/* An exiting task has no root to start from. */
	char *path = current->fs ? d_path(file_user_path(file), buffer, size) : ERR_PTR(-ESRCH);

	return IS_ERR(path) ? PTR_ERR(path) : path - (char *)buffer;
}

static struct folio *get_folio(struct file *file, pgoff_t index, bool may_block)
{
	struct address_space *cache = file->f_mapping;
	struct folio *folio = filemap_get_folio(cache, index);

	if (!IS_ERR(folio)) {
		if (folio_test_uptodate(folio))
			return folio;
		folio_put(folio);
	}
	if (!may_block || !cache->a_ops->read_folio)
		return NULL;
	filemap_invalidate_lock_shared(cache);
	folio = read_mapping_folio(cache, index, file);
	filemap_invalidate_unlock_shared(cache);
	return IS_ERR(folio) ? NULL : folio;
}

/*
 * Reads as a page fault would, and gives the length. kernel_read() would ask fanotify's listeners for
 * permission, and the sampled thread may be the one that must answer.
 */
unsigned long ibs_read_file(struct file *file, unsigned char *buffer, unsigned long size,
			    u64 position, bool may_block)
{
	u64 end = i_size_read(file->f_mapping->host);
	unsigned long done = 0;

	while (done < size && position < end) {
		size_t part = min_t(u64, end - position,
				    min(size - done, PAGE_SIZE - offset_in_page(position)));
		struct folio *folio = get_folio(file, position >> PAGE_SHIFT, may_block);

		if (!folio)
			break;
		memcpy_from_folio(buffer + done, folio, offset_in_folio(folio, position), part);
		folio_put(folio);
		done += part;
		position += part;
	}
	return done;
}

void ibs_put_file(struct file *file)
{
	fput(file);
}

/*
 * Gives the lowest address from `address` on that `task` may execute, or 0, and the address space's
 * count of changes.
 */
long ibs_next_code(struct task_struct *task, unsigned long address, unsigned int *changes)
{
	struct mm_struct *mm = get_task_mm(task);
	struct vm_area_struct *area;
	struct vma_iterator areas;
	long found = -EINTR;

	if (!mm)
		return -ESRCH;
	if (!mmap_read_lock_killable(mm)) {
		*changes = count_of_changes(mm);
		vma_iter_init(&areas, mm, address);
		do
			area = vma_next(&areas);
		while (area && !(area->vm_flags & VM_EXEC));
		/* Address 0 needs no mapping, even where one starts there. */
		found = area ? max3(area->vm_start, address, 1UL) : 0;
		mmap_read_unlock(mm);
	}
	mmput(mm);
	return found;
}

/*
 * Moves those `numbers` that the caller may execute to the front, and gives their count. One in the
 * same mapping as the last is left out.
 */
long ibs_keep_code(u64 *numbers, unsigned long count)
{
	struct vm_area_struct *area = NULL;
	struct mm_struct *mm = current->mm;
	long kept = 0;

	if (!mm || mmap_read_lock_killable(mm))
		return -EINTR;
	for (u64 *number = numbers; number < numbers + count; number++) {
		if (*number < PAGE_SIZE || *number >= TASK_SIZE_MAX ||
		    (area && in_range(*number, (u64)area->vm_start, (u64)(area->vm_end - area->vm_start))))
			continue;
		area = vma_lookup(mm, *number);
		if (area && area->vm_flags & VM_EXEC)
			numbers[kept++] = *number;
	}
	mmap_read_unlock(mm);
	return kept;
}

unsigned int ibs_own_mapping_count(void)
{
	return current->mm ? READ_ONCE(current->mm->map_count) : 0;
}
