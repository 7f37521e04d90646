// SPDX-License-Identifier: GPL-2.0
/*
 * Multicast. A group is the members in the device's table that have its GID.
 */
#include <linux/jhash.h>

#include "loopback.h"

struct lb_mcast_member {
	struct hlist_node node;
	union ib_gid mgid;
	struct lb_qp *qp;
	unsigned int attaches;	/* the core counts one for each LID */
	struct rcu_head rcu;
};

static u32 lb_mgid_hash(const union ib_gid *mgid)
{
	return jhash(mgid->raw, sizeof(mgid->raw), 0);
}

static bool lb_in_group(const struct lb_mcast_member *member,
			const union ib_gid *mgid)
{
	return !memcmp(&member->mgid, mgid, sizeof(*mgid));
}

int lb_attach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	struct lb_qp *qp = to_lb_qp(ibqp);
	struct lb_mcast_member *member;
	struct lb_dev *dev = qp->dev;
	u32 hash = lb_mgid_hash(mgid);
	unsigned int group_size = 0;

	guard(mutex)(&dev->mcast_lock);

	hash_for_each_possible(dev->mcast_members, member, node, hash) {
		if (!lb_in_group(member, mgid))
			continue;
		if (member->qp == qp) {
			member->attaches++;
			return 0;
		}
		group_size++;
	}
	if (group_size == LB_MAX_MCAST_GROUP_SIZE ||
	    dev->nr_mcast_members == LB_MAX_MCAST_ATTACH)
		return -ENOMEM;

	member = kzalloc_obj(*member, GFP_KERNEL_ACCOUNT);
	if (!member)
		return -ENOMEM;

	member->mgid = *mgid;
	member->qp = qp;
	member->attaches = 1;
	hash_add_rcu(dev->mcast_members, &member->node, hash);
	dev->nr_mcast_members++;
	return 0;
}

int lb_detach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	struct lb_qp *qp = to_lb_qp(ibqp);
	struct lb_mcast_member *member;
	struct lb_dev *dev = qp->dev;
	u32 hash = lb_mgid_hash(mgid);

	guard(mutex)(&dev->mcast_lock);

	hash_for_each_possible(dev->mcast_members, member, node, hash) {
		if (member->qp != qp || !lb_in_group(member, mgid))
			continue;
		if (!--member->attaches) {
			hash_del_rcu(&member->node);
			kfree_rcu(member, rcu);
			dev->nr_mcast_members--;
		}
		return 0;
	}
	return -EINVAL;
}

/* The group may change between steps, so its members go in the order of QPNs. */
static struct lb_qp *lb_mcast_next(struct lb_dev *dev, const union ib_gid *mgid,
				   u32 after)
{
	struct lb_mcast_member *member;
	u32 hash = lb_mgid_hash(mgid);
	struct lb_qp *next = NULL;

	hash_for_each_possible_rcu(dev->mcast_members, member, node, hash)
		if (lb_in_group(member, mgid) && member->qp->qpn > after &&
		    (!next || member->qp->qpn < next->qpn))
			next = member->qp;
	return next;
}

/* One step serves one member. The datagram is lost if none has received it. */
int lb_mcast_deliver(struct lb_qp *sender, const struct lb_av *av)
{
	struct lb_request *req = &sender->request;
	struct lb_qp *member;
	int ret;

	member = lb_mcast_next(sender->dev, &av->attr.grh.dgid, req->last_member);
	if (!member)
		return req->received ? IB_WC_SUCCESS : LB_NO_RESPONSE;

	req->last_member = member->qpn;
	ret = lb_receive_datagram(member, sender, av);
	req->received |= ret == IB_WC_SUCCESS;
	return ret == IB_WC_LOC_PROT_ERR ? ret : LB_IN_PROGRESS;
}
