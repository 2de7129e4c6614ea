#include "base/attributes.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"

#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"

static int copy_owner(int old_fd, int new_fd)
{
	struct stat old, new;
	if (fstat(old_fd, &old) < 0 || fstat(new_fd, &new) < 0)
		return -1;
	if (old.st_gid != new.st_gid &&
	    fchownat(new_fd, "", (uid_t)-1, old.st_gid, AT_EMPTY_PATH) < 0)
		return errno == EPERM || errno == EINVAL ? 0 : -1;
	if (old.st_uid != new.st_uid &&
	    fchownat(new_fd, "", old.st_uid, (gid_t)-1, AT_EMPTY_PATH) < 0)
		return errno == EPERM || errno == EINVAL ? 0 : -1;
	return 1;
}

static int copy_one(const char *old, const char *new, const char *name)
{
	char value[XATTR_SIZE_MAX];
	const ssize_t size = getxattr(old, name, value, sizeof(value));
	/* The attribute has just been removed, or the file's mode forbids reading it. */
	if (size < 0)
		return errno == ENODATA || errno == EACCES ? 0 : -1;
	return setxattr(new, name, value, (size_t)size, 0);
}

static int remove_one(const char *path, const char *name)
{
	return removexattr(path, name) < 0 && errno != ENODATA && errno != EOPNOTSUPP ? -1 : 0;
}

/* These are valid only for the old content. A write to the file would clear or renew them too. */
static bool is_tied_to_content(const char *name)
{
	return text_equal(name, "security.capability") || text_equal(name, "security.ima") ||
	       text_equal(name, "security.evm");
}

int attributes_copy(int old_fd, int new_fd)
{
	const struct fd_path old = path_of_fd(old_fd), new = path_of_fd(new_fd);
	char names[XATTR_LIST_MAX];
	const ssize_t size = listxattr(old.text, names, sizeof(names));
	if (size < 0 && errno != EOPNOTSUPP)
		return -1;
	/* The new file may have inherited ACLs from its folder. */
	if (remove_one(new.text, ACCESS_ACL) < 0 || remove_one(new.text, DEFAULT_ACL) < 0)
		return -1;

	bool has_acl = false;
	for (const char *name = names; name < names + (size > 0 ? size : 0);
	     name += strlen(name) + 1) {
		if (text_equal(name, ACCESS_ACL))
			has_acl = true;
		/* A security module has its own rules for a new file's label. */
		else if (!is_tied_to_content(name) && copy_one(old.text, new.text, name) < 0 &&
			 !text_starts(name, "security."))
			return -1;
	}
	/* The ACL comes last, since it may take away the right to set the others. */
	if (has_acl && copy_one(old.text, new.text, ACCESS_ACL) < 0)
		return -1;
	return copy_owner(old_fd, new_fd);
}

struct acl {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry
		entries[XATTR_SIZE_MAX / sizeof(struct posix_acl_xattr_entry) - 1];
};

/* Returns the number of entries. It clears the rights of those that only repeat the mode. */
static size_t read_acl(int fd, struct acl *acl)
{
	const ssize_t size = fgetxattr(fd, ACCESS_ACL, acl, sizeof(*acl));
	const size_t count =
		size > 0 ? ((size_t)size - sizeof(acl->header)) / sizeof(*acl->entries) : 0;
	for (size_t i = 0; i < count; i++)
		if (le16toh(acl->entries[i].e_tag) & (ACL_USER_OBJ | ACL_MASK | ACL_OTHER))
			acl->entries[i].e_perm = 0;
	return count;
}

mode_t attributes_mode_for(int original_fd, int copy_fd, mode_t mode)
{
	struct acl original, copy;
	const size_t count = read_acl(original_fd, &original);
	if (!count || (read_acl(copy_fd, &copy) == count &&
		       memcmp(original.entries, copy.entries, count * sizeof(*copy.entries)) == 0))
		return mode;
	/* Whoever an entry names would now count as one of the group, or as one of the others. */
	for (size_t i = 0; i < count; i++) {
		const unsigned tag = le16toh(original.entries[i].e_tag);
		const mode_t denied = S_IRWXO & ~(mode_t)le16toh(original.entries[i].e_perm);
		if (tag & (ACL_GROUP_OBJ | ACL_USER))
			mode &= ~(denied << 3);
		if (tag & (ACL_USER | ACL_GROUP))
			mode &= ~denied;
	}
	return mode;
}
