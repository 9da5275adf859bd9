#include <nccl.h>

const char *interfaces[] = {"ncclNetPlugin_v9", "ncclNetPlugin_v10"};

ncclResult_t ncclGetVersion(int *version) {
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}
