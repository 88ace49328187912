// The two things every verifier does: read its input, and write its result.
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

typedef struct {
  const char *at, *end;
} Text;

// A failure of our own says nothing about the work. Any exit but 0 makes the run an `error`.
static _Noreturn void fail(const char *what) {
  perror(what);
  exit(1);
}

static Text read_file(const char *path) {
  struct stat info;
  FILE *file = fopen(path, "rb");
  if (!file || stat(path, &info)) fail(path);
  size_t size = (size_t)info.st_size;
  char *bytes = malloc(size + 1);
  if (!bytes || fread(bytes, 1, size, file) != size) fail(path);
  fclose(file);
  return (Text){bytes, bytes + size};
}

// Writes result.json and exits. `members` is JSON; the evidence must need no escaping.
__attribute__((format(printf, 2, 3)))
static _Noreturn void conclude(const char *members, const char *evidence, ...) {
  FILE *file = fopen("/output/result.json", "w");
  if (!file) fail("result.json");
  va_list arguments;
  va_start(arguments, evidence);
  fprintf(file, "{%s,\"evidence_md\":\"", members);
  vfprintf(file, evidence, arguments);
  fputs("\"}", file);
  va_end(arguments);
  if (fclose(file)) fail("result.json");
  exit(0);
}

#define VERIFIED "\"result\":\"verified\""
#define REFUTED "\"result\":\"refuted\""
#define INCONCLUSIVE "\"result\":\"inconclusive\""
