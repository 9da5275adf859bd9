#include <cstdio>
#include <nccl.h>

int main() {
    int code = 0;
    if (ncclGetVersion(&code) != ncclSuccess) return 1;
    if (code != NCCL_VERSION_CODE) {
        std::printf("nccl.h is %d, but the library that loads is %d\n", NCCL_VERSION_CODE, code);
        return 1;
    }
    std::printf("%d.%d.%d\n", NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH);
}
