// Gives the build the driver's symbols. It is never installed.
#include <linux/module.h>
#include "nv-p2p.h"

int nvidia_p2p_get_pages(void) { return -EINVAL; }

EXPORT_SYMBOL(nvidia_p2p_get_pages);
MODULE_LICENSE("MIT");
