// SPDX-License-Identifier: GPL-2.0
/* The bus: a device for each service that a peer advertises, and the drivers that bind to them. */
#include <linux/slab.h>

#include "tbsim.h"

#define to_service_driver(d) container_of(d, struct tb_service_driver, driver)

static bool id_matches(const struct tb_service_id *id, const struct tb_service *svc)
{
	u32 equal = 0;

	equal |= strcmp(id->protocol_key, svc->key) ? 0 : TBSVC_MATCH_PROTOCOL_KEY;
	equal |= id->protocol_id != svc->prtcid ? 0 : TBSVC_MATCH_PROTOCOL_ID;
	equal |= id->protocol_version != svc->prtcvers ? 0 : TBSVC_MATCH_PROTOCOL_VERSION;
	equal |= id->protocol_revision != svc->prtcrevs ? 0 : TBSVC_MATCH_PROTOCOL_REVISION;
	return !(id->match_flags & ~equal);
}

static const struct tb_service_id *find_id(struct device *dev, const struct device_driver *drv)
{
	struct tb_service *svc = tb_to_service(dev);
	const struct tb_service_id *id;

	for (id = to_service_driver(drv)->id_table; svc && id && id->match_flags; id++) {
		if (id_matches(id, svc))
			return id;
	}
	return NULL;
}

#ifdef TBSIM_CONST_MATCH
static int bus_match(struct device *dev, const struct device_driver *drv)
#else
static int bus_match(struct device *dev, struct device_driver *drv)
#endif
{
	return !!find_id(dev, drv);
}

static int bus_probe(struct device *dev)
{
	return to_service_driver(dev->driver)->probe(tb_to_service(dev), find_id(dev, dev->driver));
}

static void bus_remove(struct device *dev)
{
	struct tb_service_driver *driver = to_service_driver(dev->driver);

	if (driver->remove)
		driver->remove(tb_to_service(dev));
}

static void bus_shutdown(struct device *dev)
{
	if (dev->driver && to_service_driver(dev->driver)->shutdown)
		to_service_driver(dev->driver)->shutdown(tb_to_service(dev));
}

typeof(tb_bus_type) tbsim_bus = {
	.name = "thunderbolt",
	.match = bus_match,
	.probe = bus_probe,
	.remove = bus_remove,
	.shutdown = bus_shutdown,
};

int tb_register_service_driver(struct tb_service_driver *drv)
{
	drv->driver.bus = &tbsim_bus;
	return driver_register(&drv->driver);
}
EXPORT_SYMBOL_GPL(tb_register_service_driver);

void tb_unregister_service_driver(struct tb_service_driver *drv)
{
	driver_unregister(&drv->driver);
}
EXPORT_SYMBOL_GPL(tb_unregister_service_driver);

static ssize_t key_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", tb_to_service(dev)->key);
}
static DEVICE_ATTR_RO(key);

static ssize_t prtcid_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", tb_to_service(dev)->prtcid);
}
static DEVICE_ATTR_RO(prtcid);

static ssize_t prtcvers_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", tb_to_service(dev)->prtcvers);
}
static DEVICE_ATTR_RO(prtcvers);

static ssize_t modalias_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct tb_service *svc = tb_to_service(dev);

	return sysfs_emit(buf, "tbsvc:k%sp%08Xv%08Xr%08X\n", svc->key, svc->prtcid, svc->prtcvers,
			  svc->prtcrevs);
}
static DEVICE_ATTR_RO(modalias);

static struct attribute *service_attrs[] = {
	&dev_attr_key.attr,
	&dev_attr_prtcid.attr,
	&dev_attr_prtcvers.attr,
	&dev_attr_modalias.attr,
	NULL
};
ATTRIBUTE_GROUPS(service);

static void release_service(struct device *dev)
{
	struct tb_service *svc = tb_to_service(dev);
	struct tb_xdomain *xd = tb_service_parent(svc);

	if (svc->id >= 0)
		ida_free(&xd->service_ids, svc->id);
	kfree(svc->key);
	kfree(svc);
	tb_xdomain_put(xd);
}

/* Whether this is const depends on the kernel. */
typeof(tb_service_type) tb_service_type = {
	.name = "thunderbolt_service",
	.groups = service_groups,
	.release = release_service,
};
EXPORT_SYMBOL_GPL(tb_service_type);

static u32 value_of(struct tb_property_dir *dir, const char *key)
{
	struct tb_property *p = tb_property_find(dir, key, TB_PROPERTY_TYPE_VALUE);

	return p ? p->value.immediate : 0;
}

static void add_service(struct tb_xdomain *xd, struct tb_property *p)
{
	struct tb_service *svc = kzalloc(sizeof(*svc), GFP_KERNEL);

	if (!svc)
		return;
	svc->id = ida_alloc(&xd->service_ids, GFP_KERNEL);
	svc->key = kstrdup(p->key, GFP_KERNEL);
	svc->prtcid = value_of(p->value.dir, "prtcid");
	svc->prtcvers = value_of(p->value.dir, "prtcvers") + tbsim_knobs.version_skew;
	svc->prtcrevs = value_of(p->value.dir, "prtcrevs");
	svc->prtcstns = value_of(p->value.dir, "prtcstns");
	svc->dev.bus = &tbsim_bus;
	svc->dev.type = &tb_service_type;
	svc->dev.parent = get_device(&xd->dev);
	device_initialize(&svc->dev);
	if (svc->id < 0 || !svc->key ||
	    dev_set_name(&svc->dev, "%s.%d", dev_name(&xd->dev), svc->id) || device_add(&svc->dev))
		put_device(&svc->dev);
}

static int has_key(struct device *dev, void *key)
{
	return tb_is_service(dev) && !strcmp(tb_to_service(dev)->key, key);
}

static int remove_unless_in(struct device *dev, void *dir)
{
	struct tb_service *svc = tb_to_service(dev);

	if (svc && !(dir && tb_property_find(dir, svc->key, TB_PROPERTY_TYPE_DIRECTORY)))
		device_unregister(dev);
	return 0;
}

void tbsim_remove_services(struct tbsim_domain *domain)
{
	device_for_each_child_reverse(&domain->xd.dev, NULL, remove_unless_in);
}

/* Reads the peer's properties again. */
void tbsim_update_services(struct tbsim_domain *domain)
{
	struct tb_property_dir *dir = tbsim_advertised(domain->end->peer->host);
	struct tb_xdomain *xd = &domain->xd;
	struct tb_property *p;

	if (!dir)
		return;
	mutex_lock(&xd->lock);
	swap(xd->remote_properties, dir);
	mutex_unlock(&xd->lock);
	tb_property_free_dir(dir);

	/* Hosts share one kernel's drivers, so the way to have none is to have no services. */
	dir = domain->end->host->drivers ? xd->remote_properties : NULL;
	device_for_each_child_reverse(&xd->dev, dir, remove_unless_in);
	if (!dir)
		return;
	tb_property_for_each(dir, p) {
		if (!device_for_each_child(&xd->dev, p->key, has_key))
			add_service(xd, p);
	}
}
