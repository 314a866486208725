// SPDX-License-Identifier: GPL-2.0
/* Property directories. They cross the cable as copies; the wire encoding is not modelled. */
#include <linux/slab.h>

#include "tbsim.h"

/* The services of loaded drivers. One kernel serves every pretend host, so all share them. */
static DEFINE_MUTEX(registered_lock);
static struct tb_property_dir registered = { .properties = LIST_HEAD_INIT(registered.properties) };
static atomic_t live_dirs;

struct tb_property_dir *tb_property_create_dir(const uuid_t *uuid)
{
	struct tb_property_dir *dir = kzalloc(sizeof(*dir) + sizeof(*uuid), GFP_KERNEL);

	if (!dir)
		return NULL;
	INIT_LIST_HEAD(&dir->properties);
	if (uuid)
		dir->uuid = memcpy(dir + 1, uuid, sizeof(*uuid));
	atomic_inc(&live_dirs);
	return dir;
}
EXPORT_SYMBOL_GPL(tb_property_create_dir);

static bool is_registered(const struct tb_property_dir *dir)
{
	struct tb_property *p;
	bool found = false;

	mutex_lock(&registered_lock);
	list_for_each_entry(p, &registered.properties, list)
		found |= p->value.dir == dir;
	mutex_unlock(&registered_lock);
	return found;
}

static void free_dir(struct tb_property_dir *dir)
{
	struct tb_property *p, *next;

	if (!dir)
		return;
	list_for_each_entry_safe(p, next, &dir->properties, list) {
		if (p->type == TB_PROPERTY_TYPE_DIRECTORY)
			free_dir(p->value.dir);
		kfree(p);
	}
	kfree(dir);
	atomic_dec(&live_dirs);
}

void tb_property_free_dir(struct tb_property_dir *dir)
{
	if (!tbsim_misuse(is_registered(dir), "a property directory freed while registered"))
		free_dir(dir);
}
EXPORT_SYMBOL_GPL(tb_property_free_dir);

/* Appends a copy of @like under @key. The copy owns its text, but not a directory's contents. */
static int add_property(struct tb_property_dir *parent, const char *key,
			const struct tb_property *like)
{
	size_t text = like->type == TB_PROPERTY_TYPE_TEXT ? strlen(like->value.text) + 1 : 0;
	struct tb_property *p;

	if (tbsim_misuse(!key || strlen(key) > TB_PROPERTY_KEY_SIZE, "the property key '%s'", key))
		return -EINVAL;
	p = kzalloc(sizeof(*p) + text, GFP_KERNEL);
	if (!p)
		return -ENOMEM;
	strscpy(p->key, key, sizeof(p->key));
	p->type = like->type;
	p->value = like->value;
	p->length = DIV_ROUND_UP(text, 4) ?: 1;
	if (text)
		p->value.text = memcpy(p + 1, like->value.text, text);
	list_add_tail(&p->list, &parent->properties);
	return 0;
}

int tb_property_add_immediate(struct tb_property_dir *parent, const char *key, u32 value)
{
	struct tb_property p = { .type = TB_PROPERTY_TYPE_VALUE, .value.immediate = value };

	return add_property(parent, key, &p);
}
EXPORT_SYMBOL_GPL(tb_property_add_immediate);

int tb_property_add_text(struct tb_property_dir *parent, const char *key, const char *text)
{
	struct tb_property p = { .type = TB_PROPERTY_TYPE_TEXT, .value.text = (char *)text };

	return add_property(parent, key, &p);
}
EXPORT_SYMBOL_GPL(tb_property_add_text);

int tb_property_add_dir(struct tb_property_dir *parent, const char *key,
			struct tb_property_dir *dir)
{
	struct tb_property p = { .type = TB_PROPERTY_TYPE_DIRECTORY, .value.dir = dir };

	return add_property(parent, key, &p);
}
EXPORT_SYMBOL_GPL(tb_property_add_dir);

struct tb_property *tb_property_find(struct tb_property_dir *dir, const char *key,
				     enum tb_property_type type)
{
	struct tb_property *p;

	list_for_each_entry(p, &dir->properties, list) {
		if (p->type == type && !strcmp(p->key, key))
			return p;
	}
	return NULL;
}
EXPORT_SYMBOL_GPL(tb_property_find);

struct tb_property *tb_property_get_next(struct tb_property_dir *dir, struct tb_property *prev)
{
	struct list_head *next = prev ? prev->list.next : dir->properties.next;

	return next == &dir->properties ? NULL : list_entry(next, struct tb_property, list);
}
EXPORT_SYMBOL_GPL(tb_property_get_next);

int tb_register_property_dir(const char *key, struct tb_property_dir *dir)
{
	int ret = -EEXIST;

	tbsim_misuse(!dir->uuid, "the service directory '%s' has no UUID", key);
	mutex_lock(&registered_lock);
	if (!tb_property_find(&registered, key, TB_PROPERTY_TYPE_DIRECTORY))
		ret = tb_property_add_dir(&registered, key, dir);
	mutex_unlock(&registered_lock);
	tbsim_discover_later();
	return ret;
}
EXPORT_SYMBOL_GPL(tb_register_property_dir);

void tb_unregister_property_dir(const char *key, struct tb_property_dir *dir)
{
	struct tb_property *p;

	mutex_lock(&registered_lock);
	p = tb_property_find(&registered, key, TB_PROPERTY_TYPE_DIRECTORY);
	if (!tbsim_misuse(!p || p->value.dir != dir, "'%s' is not registered", key)) {
		list_del(&p->list);
		kfree(p);
	}
	mutex_unlock(&registered_lock);
	tbsim_discover_later();
}
EXPORT_SYMBOL_GPL(tb_unregister_property_dir);

static struct tb_property_dir *add_empty_dir(struct tb_property_dir *parent, const char *key,
					     const uuid_t *uuid)
{
	struct tb_property_dir *dir = tb_property_create_dir(uuid);

	if (dir && tb_property_add_dir(parent, key, dir)) {
		free_dir(dir);
		return NULL;
	}
	return dir;
}

static int copy_properties(struct tb_property_dir *to, const struct tb_property_dir *from)
{
	struct tb_property_dir *dir;
	struct tb_property *p;
	int ret;

	list_for_each_entry(p, &from->properties, list) {
		if (p->type == TB_PROPERTY_TYPE_DIRECTORY) {
			dir = add_empty_dir(to, p->key, p->value.dir->uuid);
			ret = dir ? copy_properties(dir, p->value.dir) : -ENOMEM;
		} else {
			ret = add_property(to, p->key, p);
		}
		if (ret)
			return ret;
	}
	return 0;
}

/* What a peer reads from @host now, or NULL without memory. */
struct tb_property_dir *tbsim_advertised(const struct tbsim_host *host)
{
	struct tb_property_dir *foreign, *root = tb_property_create_dir(NULL);
	int ret = 0;

	if (!root)
		return NULL;
	if (host->drivers) {
		mutex_lock(&registered_lock);
		ret = copy_properties(root, &registered);
		mutex_unlock(&registered_lock);
	}
	if (!ret && host->foreign_key[0]) {
		foreign = add_empty_dir(root, host->foreign_key, &host->uuid);
		ret = foreign ? tb_property_add_immediate(foreign, "prtcid", host->foreign_id) :
				-ENOMEM;
	}
	if (ret) {
		free_dir(root);
		return NULL;
	}
	return root;
}

void tbsim_properties_exit(void)
{
	tbsim_misuse(atomic_read(&live_dirs), "a property directory was leaked");
}
