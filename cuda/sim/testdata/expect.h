// Checks that print when they fail, and go on.
#pragma once

#include <stdio.h>

static int failures;

static void expect(long got, long want, const char *text) {
  if (got != want) {
    printf("%s gave %ld, not %ld\n", text, got, want);
    failures++;
  }
}

#define EXPECT(call, want) expect(call, want, #call)
#define OK(call) EXPECT(call, 0)
