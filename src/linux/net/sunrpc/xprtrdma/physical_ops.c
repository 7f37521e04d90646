// SPDX-License-Identifier: GPL-2.0
/*
 * No memory registration: every segment is a DMA address under the PD's global
 * rkey. That key opens all of the client's memory to the server.
 *
 * This is for bringing up adapters and drivers, and for measuring what
 * registration costs.
 */

#include <linux/security.h>
#include <linux/sunrpc/svc_rdma.h>

#include "xprt_rdma.h"
#include "memreg.h"
#include <trace/events/rpcrdma.h>

/*
 * Each page is a segment. An unaligned payload of this size takes nine, and a
 * head and a tail make eleven: the next power of two would pass
 * RPCRDMA_MAX_HDR_SEGS. The header buffer has room for a Read list and a Reply
 * chunk of eleven each.
 */
#define PHYSICAL_MAX_PAGES 8

/*
 * An iWARP server needs an MR to read each segment. Linux's has three for each
 * of its 64 credits, and drops the connection when they run out.
 */
#define PHYSICAL_IWARP_MAX_REQUESTS 8

static int physical_permitted(void)
{
	int rc = security_locked_down(LOCKDOWN_DEV_MEM);

	if (rc)
		pr_err_ratelimited("rpcrdma: 'physical' memory registration is refused under lockdown\n");
	return rc;
}

static int physical_query_device(struct rpcrdma_ep *ep,
				 const struct ib_device *device)
{
	ep->re_max_rdma_segs = RPCRDMA_MAX_HDR_SEGS;
	if (rdma_protocol_iwarp(device, ep->re_id->port_num))
		ep->re_max_requests = min(ep->re_max_requests,
					  PHYSICAL_IWARP_MAX_REQUESTS);
	return rpcrdma_ep_size_queues(ep, device, 1);
}

static int physical_mr_init(struct rpcrdma_xprt *r_xprt, struct rpcrdma_mr *mr)
{
	mr->mr_sg = kmalloc_obj(*mr->mr_sg, XPRTRDMA_GFP_FLAGS);
	if (!mr->mr_sg)
		return -ENOMEM;
	sg_init_table(mr->mr_sg, 1);
	mr->mr_nents = 1;
	mr->mr_xprt = r_xprt;
	mr->mr_cid.ci_completion_id =
		atomic_inc_return(&r_xprt->rx_ep->re_completion_ids);
	return 0;
}

static int physical_dma_map(struct rpcrdma_ep *ep, struct rpcrdma_mr *mr,
			    bool writing)
{
	mr->mr_dir = rpcrdma_data_dir(writing);
	if (!ib_dma_map_sg(ep->re_id->device, mr->mr_sg, 1, mr->mr_dir))
		return -EIO;

	mr->mr_device = ep->re_id->device;
	mr->mr_handle = ep->re_pd->unsafe_global_rkey;
	mr->mr_length = sg_dma_len(mr->mr_sg);
	mr->mr_offset = sg_dma_address(mr->mr_sg);
	trace_xprtrdma_mr_map(mr);
	return 0;
}

static void physical_mr_release(struct rpcrdma_mr *mr)
{
	frwr_mr_unmap(mr);
	kfree(mr->mr_sg);
	kfree(mr);
}

static int physical_wp_create(struct rpcrdma_xprt *r_xprt)
{
	struct rpcrdma_ep *ep = r_xprt->rx_ep;
	struct rpcrdma_mr *mr = rpcrdma_mr_get(r_xprt);

	if (!mr)
		return -EAGAIN;
	ep->re_write_pad_mr = mr;
	sg_set_buf(mr->mr_sg, ep->re_write_pad, XDR_UNIT);
	return physical_dma_map(ep, mr, true);
}

static int physical_map(struct rpcrdma_xprt *r_xprt,
			struct rpcrdma_xdr_cursor *cur, bool writing, __be32 xid,
			struct rpcrdma_mr *mr)
{
	rpcrdma_xdr_cursor_to_sg(cur, mr->mr_sg, 1, false);
	return physical_dma_map(r_xprt->rx_ep, mr, writing);
}

static int physical_send(struct rpcrdma_xprt *r_xprt, struct rpcrdma_req *req)
{
	struct rpcrdma_ep *ep = r_xprt->rx_ep;
	int rc;

	rpcrdma_pace_send(ep, req, 1);
	trace_xprtrdma_post_send(req);
	rc = ib_post_send(ep->re_id->qp, &req->rl_wr, NULL);
	if (rc)
		trace_xprtrdma_post_send_err(r_xprt, req, rc);
	return rc;
}

/* The server was not offered this, and no device invalidates a global rkey. */
static void physical_reminv(struct rpcrdma_rep *rep, struct list_head *mrs)
{
}

static void physical_unmap_async(struct rpcrdma_xprt *r_xprt,
				 struct rpcrdma_req *req)
{
	frwr_reset(req);
	rpcrdma_complete_rqst(req->rl_reply);
}

static void physical_unmap_sync(struct rpcrdma_xprt *r_xprt,
				struct rpcrdma_req *req)
{
	rpcrdma_fence_req(r_xprt, req);

	guard(rwsem_read)(&r_xprt->rx_unmap_rwsem);
	frwr_reset(req);
}

const struct rpcrdma_memreg_ops rpcrdma_physical_ops = {
	.ro_name		= "physical",
	.ro_max_payload		= PHYSICAL_MAX_PAGES << PAGE_SHIFT,
	.ro_pd_flags		= IB_PD_UNSAFE_GLOBAL_RKEY,
	.ro_permitted		= physical_permitted,
	.ro_query_device	= physical_query_device,
	.ro_mr_init		= physical_mr_init,
	.ro_mr_release		= physical_mr_release,
	.ro_wp_create		= physical_wp_create,
	.ro_map			= physical_map,
	.ro_reset		= frwr_reset,
	.ro_send		= physical_send,
	.ro_reminv		= physical_reminv,
	.ro_unmap_async		= physical_unmap_async,
	.ro_unmap_sync		= physical_unmap_sync,
};
