#include <linux/module.h>

MODULE_LICENSE("Dual BSD/GPL");
MODULE_VERSION("@VERSION@g");
