// SPDX-License-Identifier: GPL-2.0
/* Choosing a memory registration strategy, and showing the choice. */

#include <linux/moduleparam.h>
#include <linux/sysfs.h>

#include "memreg.h"
#include "../sysfs.h"

/* rpcrdma_memreg_call() calls FRWR's functions directly. */
const struct rpcrdma_memreg_ops rpcrdma_frwr_ops = {
	.ro_name		= "frwr",
	.ro_max_payload		= RPCRDMA_MAX_DATA_SEGS << PAGE_SHIFT,
	.ro_remote_invalidate	= true,
};

static const struct rpcrdma_memreg_ops *rpcrdma_memreg = &rpcrdma_frwr_ops;

/**
 * rpcrdma_memreg_choose - Get the strategy for a new transport
 * @sibling: an RDMA transport that will share its RPCs, or NULL
 *
 * A mount does not become less safe, or unable to send its largest RPCs, by
 * gaining a transport after the setting has changed.
 *
 * Return: the strategy, which the transport keeps for life.
 */
const struct rpcrdma_memreg_ops *rpcrdma_memreg_choose(struct rpc_xprt *sibling)
{
	return sibling ? rpcx_to_rdmax(sibling)->rx_memreg :
			 READ_ONCE(rpcrdma_memreg);
}

/**
 * rpcrdma_memreg_permitted - Check a strategy against the system's policy
 * @ops: strategy to check
 *
 * Return: zero if it may be chosen or make a connection, or a negative errno.
 */
int rpcrdma_memreg_permitted(const struct rpcrdma_memreg_ops *ops)
{
	return ops->ro_permitted ? ops->ro_permitted() : 0;
}

static int rpcrdma_memreg_set(const char *val, const struct kernel_param *kp)
{
	const struct rpcrdma_memreg_ops *const *ops;
	int rc;

	for (ops = rpcrdma_memreg_strategies; *ops; ops++) {
		if (!sysfs_streq(val, (*ops)->ro_name))
			continue;
		rc = rpcrdma_memreg_permitted(*ops);
		if (!rc)
			WRITE_ONCE(rpcrdma_memreg, *ops);
		return rc;
	}
	pr_err("rpcrdma: no memory registration strategy is called '%.*s'\n",
	       (int)min(strcspn(val, "\n"), 32), val);
	return -EINVAL;
}

static int rpcrdma_memreg_get(char *buf, const struct kernel_param *kp)
{
	return sysfs_emit(buf, "%s\n", READ_ONCE(rpcrdma_memreg)->ro_name);
}

static const struct kernel_param_ops rpcrdma_memreg_param_ops = {
	.set = rpcrdma_memreg_set,
	.get = rpcrdma_memreg_get,
};

module_param_cb(memreg, &rpcrdma_memreg_param_ops, NULL, 0644);
MODULE_PARM_DESC(memreg, "Memory registration strategy for new client transports (default: frwr)");

/* The directory is removed, and its readers gone, before the xprt is freed. */
static struct rpcrdma_xprt *kobj_to_rdmax(struct kobject *kobj)
{
	return rpcx_to_rdmax(container_of(kobj, struct rpc_sysfs_xprt,
					  kobject)->xprt);
}

static ssize_t memreg_show(struct kobject *kobj, struct kobj_attribute *attr,
			   char *buf)
{
	return sysfs_emit(buf, "%s\n", kobj_to_rdmax(kobj)->rx_memreg->ro_name);
}

static ssize_t memreg_stats_show(struct kobject *kobj,
				 struct kobj_attribute *attr, char *buf)
{
	struct rpcrdma_xprt *r_xprt = kobj_to_rdmax(kobj);
	struct rpcrdma_ep *ep;

	guard(rwsem_read)(&r_xprt->rx_unmap_rwsem);
	ep = READ_ONCE(r_xprt->rx_ep);
	if (!ep || !r_xprt->rx_memreg->ro_show_stats)
		return 0;
	return r_xprt->rx_memreg->ro_show_stats(ep, buf);
}

static struct kobj_attribute memreg_attr = __ATTR_RO(memreg);
static struct kobj_attribute memreg_stats_attr = __ATTR_RO(memreg_stats);

static const struct attribute *const memreg_attrs[] = {
	&memreg_attr.attr,
	&memreg_stats_attr.attr,
	NULL,
};

/**
 * rpcrdma_memreg_sysfs_add - Add the strategy to a transport's sysfs directory
 * @r_xprt: transport that is connecting
 *
 * The directory does not exist yet when the transport is set up.
 */
void rpcrdma_memreg_sysfs_add(struct rpcrdma_xprt *r_xprt)
{
	struct rpc_sysfs_xprt *dir = r_xprt->rx_xprt.xprt_sysfs;

	if (dir && !r_xprt->rx_in_sysfs)
		r_xprt->rx_in_sysfs =
			!sysfs_create_files(&dir->kobject, memreg_attrs);
}
