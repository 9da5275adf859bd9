// As in the real module, the driver's symbols are optional for the build, and required for loading.
#include <linux/module.h>

int nvidia_p2p_get_pages(void) __weak;

static int __init peermem_init(void) { return nvidia_p2p_get_pages ? 0 : -ENOSYS; }

module_init(peermem_init);
MODULE_LICENSE("Dual BSD/GPL");
MODULE_SOFTDEP("pre: nvidia");
