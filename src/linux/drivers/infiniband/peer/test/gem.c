// SPDX-License-Identifier: GPL-2.0
/*
 * peer_mem_test_gem: a DRM device with dumb buffers, like vgem, except that it
 * can be unbound and bound through sysfs.
 */
#include <drm/drm_drv.h>
#include <drm/drm_gem_shmem_helper.h>
#include <linux/module.h>
#include <linux/platform_device.h>

struct pmt_gem {
	struct drm_device drm;
};

DEFINE_DRM_GEM_FOPS(gem_fops);

static const struct drm_driver gem_drm_driver = {
	.driver_features = DRIVER_GEM,
	.fops = &gem_fops,
	DRM_GEM_SHMEM_DRIVER_OPS,
	.name = KBUILD_MODNAME,
	.desc = "Test device for peer memory",
};

static int gem_probe(struct platform_device *pdev)
{
	struct pmt_gem *gem;

	gem = devm_drm_dev_alloc(&pdev->dev, &gem_drm_driver, struct pmt_gem, drm);
	if (IS_ERR(gem))
		return PTR_ERR(gem);
	platform_set_drvdata(pdev, &gem->drm);
	return drm_dev_register(&gem->drm, 0);
}

static void gem_remove(struct platform_device *pdev)
{
	drm_dev_unplug(platform_get_drvdata(pdev));
}

static struct platform_driver gem_driver = {
	.driver.name = KBUILD_MODNAME,
	.probe = gem_probe,
	.remove = gem_remove,
};

static struct platform_device *gem_device;

static int __init gem_init(void)
{
	int ret;

	ret = platform_driver_register(&gem_driver);
	if (ret)
		return ret;
	gem_device = platform_device_register_simple(KBUILD_MODNAME,
						     PLATFORM_DEVID_NONE, NULL, 0);
	if (IS_ERR(gem_device))
		platform_driver_unregister(&gem_driver);
	return PTR_ERR_OR_ZERO(gem_device);
}
module_init(gem_init);

static void __exit gem_exit(void)
{
	platform_device_unregister(gem_device);
	platform_driver_unregister(&gem_driver);
}
module_exit(gem_exit);

MODULE_DESCRIPTION("A GEM device for tests of RDMA peer memory");
MODULE_LICENSE("GPL");
