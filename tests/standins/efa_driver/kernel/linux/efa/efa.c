#include <linux/module.h>
MODULE_LICENSE("GPL");
MODULE_VERSION("@VERSION@g");
