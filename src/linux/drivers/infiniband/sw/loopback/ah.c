// SPDX-License-Identifier: GPL-2.0
/*
 * Address handles, and the network header that a datagram arrives with.
 */
#include <linux/udp.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_pack.h>

#include "loopback.h"

/* What a RoCE v2 datagram has between its IP header and its end. */
#define LB_UD_OVERHEAD \
	(IB_UDP_BYTES + IB_BTH_BYTES + IB_DETH_BYTES + IB_ICRC_BYTES)

/* Only the port's own addresses can be reached. @vlan_id may be NULL. */
bool lb_gid_is_local(struct lb_dev *dev, const struct rdma_ah_attr *attr,
		     u16 *vlan_id)
{
	const struct ib_gid_attr *gid;
	int ret;

	gid = rdma_find_gid_by_port(&dev->ibdev, &attr->grh.dgid,
				    IB_GID_TYPE_ROCE_UDP_ENCAP, LB_PORT, NULL);
	if (IS_ERR(gid))
		return false;

	ret = rdma_read_gid_l2_fields(gid, vlan_id, NULL);
	rdma_put_gid_attr(gid);
	return !ret;
}

static void lb_av_init_header(struct lb_av *av, const struct ib_global_route *grh)
{
	const union ib_gid *sgid = &grh->sgid_attr->gid;
	struct iphdr *ip4 = &av->header.roce4grh;
	struct ib_grh *ip6 = &av->header.ibgrh;

	av->network = rdma_gid_attr_network_type(grh->sgid_attr);
	if (av->network == RDMA_NETWORK_IPV4) {
		ip4->version = IPVERSION;
		ip4->ihl = sizeof(*ip4) / 4;
		ip4->tos = grh->traffic_class;
		ip4->frag_off = htons(IP_DF);
		ip4->ttl = grh->hop_limit;
		ip4->protocol = IPPROTO_UDP;
		memcpy(&ip4->saddr, &sgid->raw[12], sizeof(ip4->saddr));
		memcpy(&ip4->daddr, &grh->dgid.raw[12], sizeof(ip4->daddr));
	} else {
		ip6_flow_hdr((struct ipv6hdr *)ip6, grh->traffic_class,
			     htonl(grh->flow_label & IB_GRH_FLOWLABEL_MASK));
		ip6->next_hdr = IPPROTO_UDP;
		ip6->hop_limit = grh->hop_limit;
		ip6->sgid = *sgid;
		ip6->dgid = grh->dgid;
	}
}

void lb_av_header(const struct lb_av *av, u32 payload,
		  union rdma_network_hdr *header)
{
	u16 length = LB_UD_OVERHEAD + ALIGN(payload, 4);

	*header = av->header;
	if (av->network == RDMA_NETWORK_IPV4) {
		header->roce4grh.tot_len = htons(sizeof(struct iphdr) + length);
		ip_send_check(&header->roce4grh);
	} else {
		header->ibgrh.paylen = htons(length);
	}
}

int lb_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
		 struct ib_udata *udata)
{
	gfp_t gfp = init->flags & RDMA_CREATE_AH_SLEEPABLE ? GFP_KERNEL_ACCOUNT :
							     GFP_ATOMIC;
	struct lb_dev *dev = to_lb_dev(ibah->device);
	struct loopback_create_ah_resp resp = {};
	struct lb_ah *ah = to_lb_ah(ibah);
	unsigned long flags;
	struct lb_av *av;
	int ret;

	ret = ib_is_udata_in_empty(udata);
	if (ret)
		return ret;

	ah->user = udata;
	if (!lb_quota_take(&dev->nr_ahs, LB_MAX_AH, ah->user))
		return -ENOMEM;

	av = kzalloc_obj(*av, gfp);
	if (!av)
		goto err_return_quota;

	av->pd = ibah->pd;
	av->attr = *init->ah_attr;
	av->attr.grh.sgid_attr = NULL;
	av->vlan_id = 0xffff;
	av->local = lb_gid_is_local(dev, init->ah_attr, &av->vlan_id);
	lb_av_init_header(av, &init->ah_attr->grh);

	xa_lock_irqsave(&dev->avs, flags);
	ret = __xa_alloc_cyclic(&dev->avs, &ah->num, av,
				XA_LIMIT(1, LB_NR_IDS(LB_MAX_AH)), &dev->next_av,
				gfp);
	xa_unlock_irqrestore(&dev->avs, flags);
	if (ret < 0)
		goto err_free;

	ah->av = av;
	if (!udata)
		return 0;

	resp.ah_num = ah->num;
	ret = ib_respond_udata(udata, resp);
	if (ret)
		lb_destroy_ah(ibah, 0);
	return ret;

err_free:
	kfree(av);
err_return_quota:
	lb_quota_return(&dev->nr_ahs, ah->user);
	return -ENOMEM;
}

int lb_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	*attr = to_lb_ah(ibah)->av->attr;
	return 0;
}

int lb_destroy_ah(struct ib_ah *ibah, u32 destroy_flags)
{
	struct lb_dev *dev = to_lb_dev(ibah->device);
	struct lb_ah *ah = to_lb_ah(ibah);
	unsigned long flags;

	xa_lock_irqsave(&dev->avs, flags);
	__xa_erase(&dev->avs, ah->num);
	xa_unlock_irqrestore(&dev->avs, flags);

	kfree_rcu(ah->av, rcu);
	lb_quota_return(&dev->nr_ahs, ah->user);
	return 0;
}
