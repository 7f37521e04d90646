// SPDX-License-Identifier: GPL-2.0
/*
 * "rdma link add NAME type loopback netdev DEV". The netdev lends the port its
 * addresses, its MTU and its state, and carries no traffic.
 */
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_addr.h>
#include <rdma/rdma_netlink.h>

#include "loopback.h"

struct workqueue_struct *lb_wq;
struct workqueue_struct *lb_bulk_wq;

/* Makes "one device for each netdev" hold. */
static DEFINE_MUTEX(lb_newlink_lock);
static struct rdma_link_ops lb_link_ops;

static void lb_follow_netdev(struct lb_dev *dev, struct net_device *ndev)
{
	WRITE_ONCE(dev->mtu, iboe_get_mtu(READ_ONCE(ndev->mtu)) ?: IB_MTU_256);
	WRITE_ONCE(dev->port_active,
		   ib_get_curr_port_state(ndev) == IB_PORT_ACTIVE);
}

static int lb_dellink(struct ib_device *ibdev)
{
	lb_fail_user_qps(to_lb_dev(ibdev));
	return 0;
}

/* Users decide how much there is to flush, so it is not done under the RTNL. */
static void lb_remove_work(struct work_struct *work)
{
	struct lb_dev *dev = container_of(work, struct lb_dev, remove_work);

	lb_fail_user_qps(dev);
	ib_unregister_device_queued(&dev->ibdev);
	ib_device_put(&dev->ibdev);
}

/* Bring the netdev's device, if it has one, up to date. */
static void lb_netdev_changed(struct net_device *ndev)
{
	struct ib_device *ibdev;

	ASSERT_RTNL();

	ibdev = ib_device_get_by_netdev(ndev, RDMA_DRIVER_LOOPBACK);
	if (!ibdev)
		return;

	if (ndev->reg_state == NETREG_REGISTERED)
		lb_follow_netdev(to_lb_dev(ibdev), ndev);
	else if (queue_work(lb_wq, &to_lb_dev(ibdev)->remove_work))
		return;	/* The work takes over the reference. */
	ib_device_put(ibdev);
}

static int lb_newlink(const char *name, struct net_device *ndev)
{
	struct ib_device *ibdev;
	struct lb_dev *dev;
	int ret;

	if (ndev->type != ARPHRD_ETHER && ndev->type != ARPHRD_LOOPBACK)
		return -EOPNOTSUPP;
	/* The core gives a VLAN's addresses to the port of its real device. */
	if (is_vlan_dev(ndev))
		return -EOPNOTSUPP;

	guard(mutex)(&lb_newlink_lock);

	ibdev = ib_device_get_by_netdev(ndev, RDMA_DRIVER_LOOPBACK);
	if (ibdev) {
		ib_device_put(ibdev);
		return -EEXIST;
	}

	dev = lb_alloc_device();
	if (!dev)
		return -ENOMEM;

	ibdev = &dev->ibdev;
	ibdev->link_ops = &lb_link_ops;
	INIT_WORK(&dev->remove_work, lb_remove_work);
	ib_mark_name_assigned_by_user(ibdev);
	lb_follow_netdev(dev, ndev);

	ret = ib_device_set_netdev(ibdev, ndev, LB_PORT) ?:
	      ib_register_device(ibdev, name, NULL);
	if (ret) {
		ib_dealloc_device(ibdev);
		return ret;
	}

	/* Until now the notifier could not find the device. */
	rtnl_lock();
	lb_netdev_changed(ndev);
	rtnl_unlock();
	return 0;
}

static struct rdma_link_ops lb_link_ops = {
	.type = "loopback",
	.newlink = lb_newlink,
	.dellink = lb_dellink,
};

static int lb_netdev_event(struct notifier_block *nb, unsigned long event,
			   void *info)
{
	switch (event) {
	case NETDEV_UP:
	case NETDEV_DOWN:
	case NETDEV_CHANGE:
	case NETDEV_CHANGEMTU:
	case NETDEV_UNREGISTER:
		lb_netdev_changed(netdev_notifier_info_to_dev(info));
		return NOTIFY_OK;
	default:
		return NOTIFY_DONE;
	}
}

static struct notifier_block lb_netdev_notifier = {
	.notifier_call = lb_netdev_event,
	/* Before the core, whose port events make consumers query the port. */
	.priority = 1,
};

static int __init lb_init(void)
{
	int ret;

	/* Storage consumers write back dirty pages through this. */
	lb_wq = alloc_workqueue("rdma_loopback",
				WQ_UNBOUND | WQ_MEM_RECLAIM | WQ_SYSFS, 0);
	if (!lb_wq)
		return -ENOMEM;

	lb_bulk_wq = alloc_workqueue("rdma_loopback_bulk", WQ_UNBOUND | WQ_SYSFS, 1);
	if (!lb_bulk_wq) {
		ret = -ENOMEM;
		goto err_destroy_wq;
	}

	ret = register_netdevice_notifier(&lb_netdev_notifier);
	if (ret)
		goto err_destroy_bulk_wq;

	rdma_link_register(&lb_link_ops);
	return 0;

err_destroy_bulk_wq:
	destroy_workqueue(lb_bulk_wq);
err_destroy_wq:
	destroy_workqueue(lb_wq);
	return ret;
}
module_init(lb_init);

static void __exit lb_exit(void)
{
	rdma_link_unregister(&lb_link_ops);
	ib_unregister_driver(RDMA_DRIVER_LOOPBACK);
	unregister_netdevice_notifier(&lb_netdev_notifier);
	destroy_workqueue(lb_bulk_wq);
	destroy_workqueue(lb_wq);
}
module_exit(lb_exit);

MODULE_ALIAS_RDMA_LINK("loopback");
MODULE_DESCRIPTION("Loopback RDMA device");
MODULE_LICENSE("GPL");
