/* A stand-in for libnvidia-ml.so.1, which answers from environment variables.
 *
 * NVML_CARDS  "name:major:minor:error;..."; a card whose error is not 0 gives it in place of a handle
 * NVML_INIT   the result of initialising, or "hang", or "crash"
 * NVML_CUDA   what libcuda says; unset means that libcuda is missing
 * NVML_MIG    if set, the first card has two MIG instances
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, LIBRARY_NOT_FOUND = 12, FIRST_INSTANCE = 100 };
static struct { char name[96]; int major, minor, error; } cards[8];
static unsigned count;

int nvmlInitWithFlags(unsigned flags) {
    const char *init = getenv("NVML_INIT");
    if (init && !strcmp(init, "hang")) sleep(60);
    if (init && !strcmp(init, "crash")) _exit(139);
    for (char *card = strtok(strdup(getenv("NVML_CARDS")), ";"); card; card = strtok(NULL, ";"), count++)
        sscanf(card, "%95[^:]:%d:%d:%d", cards[count].name, &cards[count].major, &cards[count].minor, &cards[count].error);
    return init ? atoi(init) : OK;
}

int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    snprintf(text, size, "535.104.05");
    return OK;
}

int nvmlSystemGetCudaDriverVersion_v2(int *version) {
    if (!getenv("NVML_CUDA")) return LIBRARY_NOT_FOUND;
    *version = atoi(getenv("NVML_CUDA"));
    return OK;
}

int nvmlDeviceGetCount_v2(unsigned *answer) {
    *answer = count;
    return OK;
}

/* A handle is the index plus one, so that none is null. */
int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t *handle) {
    *handle = index + 1;
    return cards[index].error;
}

int nvmlDeviceGetName(intptr_t handle, char *text, unsigned size) {
    snprintf(text, size, "%s", cards[handle - 1].name);
    return OK;
}

int nvmlDeviceGetUUID(intptr_t handle, char *text, unsigned size) {
    snprintf(text, size, "%s-%d-abcd", handle >= FIRST_INSTANCE ? "MIG" : "GPU", (int)handle - 1);
    return OK;
}

int nvmlDeviceGetCudaComputeCapability(intptr_t handle, int *major, int *minor) {
    *major = cards[handle - 1].major;
    *minor = cards[handle - 1].minor;
    return *major ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(intptr_t handle, unsigned *answer) {
    *answer = 7;
    return getenv("NVML_MIG") && handle == 1 ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetMigDeviceHandleByIndex(intptr_t handle, unsigned index, intptr_t *instance) {
    *instance = FIRST_INSTANCE + index + 1;
    return index < 2 ? OK : NOT_FOUND;
}
