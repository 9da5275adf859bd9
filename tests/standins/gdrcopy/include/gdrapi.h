#define GDR_API_MAJOR_VERSION @MAJOR@
#define GDR_API_MINOR_VERSION @MINOR@
void gdr_runtime_get_version(int *major, int *minor);
