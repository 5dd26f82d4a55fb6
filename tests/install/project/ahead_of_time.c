/* Calls the kernel without Kiln. A size that is refused needs no GPU. */
#include <stdio.h>

#include "triple.h"

int main(void) {
  const int status = triple_launch(-1, NULL, NULL, NULL, NULL, NULL, 0, NULL);
  printf("%s\n", triple_error_text(status));
  return status == 0;
}
