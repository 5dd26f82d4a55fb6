/* Checks the exported `gemm` at every M up to 300 and at some above, exactly, with nothing but the driver. */
#include <stdio.h>
#include <stdlib.h>

#include "project.h"

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxSetCurrent(void* context);
int cuMemAlloc_v2(void** address, size_t bytes);
int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes);
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes);
int cuMemsetD8_v2(void* to, unsigned char value, size_t bytes);

/* The rows of A repeat, so that the answer is quick to find. */
enum { N = 1024, K = 2048, PERIOD = 311, MOST = 40001 };

static int value(int row, int k) { return (int)((unsigned)(row * 7919 + k) * 2654435761U >> 20) % 5 - 2; }

static void* uploaded(int rows, int period, int first) {
  static const uint16_t halves[5] = {0xC000, 0xBC00, 0, 0x3C00, 0x4000};
  uint16_t* data = malloc((size_t)rows * K * 2);
  void* address = NULL;
  for (size_t at = 0; at < (size_t)rows * K; ++at) data[at] = halves[value(first + (int)(at / K) % period, at % K) + 2];
  if (cuMemAlloc_v2(&address, (size_t)rows * K * 2) || cuMemcpyHtoD_v2(address, data, (size_t)rows * K * 2)) exit(1);
  free(data);
  return address;
}

int main(void) {
  static const int above[] = {301, 513, 1000, 2049, 4096, 16384, 16385, MOST};
  static float want[PERIOD * N], got[(MOST + 1) * N];
  void *context = NULL, *out = NULL;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 77;
  const void *a = uploaded(MOST, PERIOD, 0), *b = uploaded(N, N, PERIOD);
  if (cuMemAlloc_v2(&out, sizeof got)) return 1;
  for (int at = 0; at < PERIOD * N; ++at) {
    int sum = 0;
    for (int k = 0; k < K; ++k) sum += value(at / N, k) * value(PERIOD + at % N, k);
    want[at] = (float)sum;
  }

  int sizes = 0, wrong = 0;
  for (; sizes < 301 + (int)(sizeof above / sizeof *above); ++sizes) {
    const int m = sizes <= 300 ? sizes : above[sizes - 301];
    const size_t bytes = (size_t)(m + 1) * N * sizeof(float);
    cuMemsetD8_v2(out, 0xFF, bytes);
    const int status = project_launch(m, a, b, out, NULL, 0, NULL);
    if (status != 0 || cuMemcpyDtoH_v2(got, out, bytes)) return puts(project_error_text(status)) | 1;
    /* The row after the last stays NaN. */
    for (int at = 0; at < (m + 1) * N; ++at)
      wrong += at < m * N ? got[at] != want[at % (PERIOD * N)] : got[at] == got[at];
  }
  printf("%d sizes, %d wrong elements\n", sizes, wrong);
  return wrong != 0;
}
