#include <linux/module.h>
#include "nv-p2p.h"

// The real module takes the kernel's older interfaces after a probe that failed, and does not compile.
#% if since("2.4.3")
#ifndef GDRDRV_HAVE_VM_FLAGS_SET
#error "the probe for vm_flags_set did not run, or failed"
#endif
#% endif
#% if since("2.5")
#ifndef GDRDRV_HAVE_PROC_OPS
#error "the probe for proc_ops did not run, or failed"
#endif
#% endif

static int __init gdrdrv_init(void) { return nvidia_p2p_get_pages(); }

module_init(gdrdrv_init);
MODULE_LICENSE("Dual MIT/GPL");
