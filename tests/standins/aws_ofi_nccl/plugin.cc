// Links what the real plugin links. As in 1.15 and 1.16, libnccl-net.so is only a link to it.
#include <cstdlib>
#include <hwloc.h>
#include <rdma/fabric.h>
#ifdef HAVE_CUDA
#include <cuda_runtime.h>
#endif

static unsigned init() {
    int runtime = 0;
#ifdef HAVE_CUDA
    cudaRuntimeGetVersion(&runtime);
#endif
    return fi_version() + hwloc_get_api_version() + runtime;
}

struct Interface {
    const char *name;
    unsigned (*init)();
};

extern "C" {
Interface ncclNetPlugin_v8 = {"aws-ofi-nccl @VERSION@", init};
Interface ncclNetPlugin_v9 = {"aws-ofi-nccl @VERSION@", init};
#ifdef PLATFORM_AWS
const char *topology = "p4d-24xl-topo.xml";
#endif
}
