// Checks a solver's assignment against a DIMACS CNF instance.
//
// The assignment is in the competition format ("s" and "v" lines) or MiniSat's ("SAT", then bare
// literals), or is such a text in a paid call's output: {"assignment": "..."}. Both files are read
// token by token, so no line is too long.
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "../verifier.h"

typedef struct {
  Text rest;
  long line;  // of the token last returned
} Lexer;

static bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\f' || c == '\v'; }
static bool is_break(char c) { return c == '\n' || c == '\r'; }
static bool is_empty(Text text) { return text.at == text.end; }

static bool starts_with(Text text, const char *prefix) {
  size_t length = strlen(prefix);
  return (size_t)(text.end - text.at) >= length && !strncasecmp(text.at, prefix, length);
}

static bool is_word(Text token, const char *word) {
  return (size_t)(token.end - token.at) == strlen(word) && starts_with(token, word);
}

static Lexer open_text(const char *path, const char *name) {
  Text text = read_file(path);
  if (starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF"))
    conclude(INCONCLUSIVE, "The %s is UTF-16. Save it as UTF-8.", name);
  if (starts_with(text, "\xEF\xBB\xBF")) text.at += 3;
  return (Lexer){text, 0};
}

static void skip_space(Text *text) {
  while (!is_empty(*text) && (is_blank(*text->at) || is_break(*text->at))) text->at++;
}

static void expect(Text *json, const char *token) {
  skip_space(json);
  if ((size_t)(json->end - json->at) < strlen(token) || memcmp(json->at, token, strlen(token)))
    conclude(REFUTED, "The output is not a JSON object whose one member is the string `assignment`.");
  json->at += strlen(token);
}

// The solver's text, taken out of its JSON object if it has one.
static Text unwrap(Text json) {
  Text whole = json;
  skip_space(&json);
  if (!starts_with(json, "{")) return whole;
  expect(&json, "{");
  expect(&json, "\"assignment\"");
  expect(&json, ":");
  expect(&json, "\"");
  char *start = (char *)json.at, *end = start;
  for (; !is_empty(json) && *json.at != '"'; json.at++) {
    char c = *json.at;
    if (c == '\\' && json.at + 1 < json.end) {
      c = *++json.at;
      // Any other escape belongs in a comment, where it does not matter what it stands for.
      c = c == 'n' ? '\n' : c == 'r' ? '\r' : c == 't' ? '\t' : '?';
    }
    *end++ = c;
  }
  expect(&json, "\"");
  expect(&json, "}");
  return (Text){start, end};
}

// The next token outside comment lines; empty at the end of the file.
static Text next_token(Lexer *lexer) {
  const char *at = lexer->rest.at, *end = lexer->rest.end;
  bool line_start = lexer->line == 0;
  lexer->line += line_start;
  while (at < end) {
    if (is_break(*at)) {
      at += at[0] == '\r' && at + 1 < end && at[1] == '\n' ? 2 : 1;
      lexer->line++;
      line_start = true;
    } else if (is_blank(*at)) {
      at++;
    } else if (line_start && (*at == 'c' || *at == 'C')) {
      while (at < end && !is_break(*at)) at++;
    } else {
      break;
    }
  }
  const char *start = at;
  while (at < end && !is_blank(*at) && !is_break(*at)) at++;
  lexer->rest.at = at;
  return (Text){start, at};
}

// Saturates above every legal variable, so that a huge number cannot wrap round to a small one.
static bool parse_integer(Text token, int64_t *integer) {
  bool negative = starts_with(token, "-");
  token.at += negative || starts_with(token, "+");
  if (is_empty(token)) return false;
  int64_t magnitude = 0;
  for (; token.at < token.end; token.at++) {
    if (*token.at < '0' || *token.at > '9') return false;
    if (magnitude <= INT32_MAX) magnitude = magnitude * 10 + (*token.at - '0');
  }
  *integer = negative ? -magnitude : magnitude;
  return true;
}

// A broken instance is the author's fault, so it never refutes.
static _Noreturn void bad_instance(const Lexer *instance, const char *fault) {
  conclude(INCONCLUSIVE, "The instance is not DIMACS CNF: %s (line %ld).", fault, instance->line);
}

typedef struct {
  long variables, clauses;
} Header;

static Header read_header(Lexer *instance) {
  int64_t variables, clauses;
  if (!is_word(next_token(instance), "p") || !is_word(next_token(instance), "cnf") ||
      !parse_integer(next_token(instance), &variables) || variables < 0 || variables >= INT32_MAX ||
      !parse_integer(next_token(instance), &clauses) || clauses < 0 || clauses >= INT32_MAX)
    bad_instance(instance, "expected `p cnf VARIABLES CLAUSES`");
  return (Header){(long)variables, (long)clauses};
}

static int8_t sign(int64_t literal) { return literal > 0 ? 1 : -1; }

// Fills `values` with 1 for true and -1 for false, and returns how many variables are set.
static long read_assignment(Lexer *answer, long variables, int8_t *values) {
  long assigned = 0;
  bool ended = false;
  for (Text token; !is_empty(token = next_token(answer));) {
    if (is_word(token, "s") || is_word(token, "v") || is_word(token, "SAT") || is_word(token, "SATISFIABLE"))
      continue;
    if (is_word(token, "UNSAT") || is_word(token, "UNSATISFIABLE"))
      conclude(INCONCLUSIVE, "The solver claims that the instance is unsatisfiable. A bare claim cannot be checked.");
    if (is_word(token, "UNKNOWN") || is_word(token, "INDET") || is_word(token, "INDETERMINATE"))
      conclude(INCONCLUSIVE, "The solver gave up without an answer.");

    int64_t literal;
    if (!parse_integer(token, &literal))
      conclude(REFUTED, "Line %ld of the assignment holds something that is not a literal.", answer->line);
    if (literal == 0) {
      ended = true;
      continue;
    }
    if (ended) conclude(REFUTED, "Line %ld of the assignment goes on after the closing 0.", answer->line);
    if (llabs(literal) > variables)
      conclude(REFUTED, "Line %ld of the assignment names a variable outside the instance, which has %ld.",
               answer->line, variables);
    long variable = (long)llabs(literal);
    if (values[variable] == -sign(literal))
      conclude(REFUTED, "The assignment sets variable %ld both true and false.", variable);
    assigned += !values[variable];
    values[variable] = sign(literal);
  }
  return assigned;
}

// Returns how many clauses hold, and logs the others.
static long count_satisfied(Lexer *instance, Header header, const int8_t *values) {
  long clauses = 0, satisfied = 0;
  bool open = false, holds = false;
  for (bool more = true; more;) {
    Text token = next_token(instance);
    int64_t literal = 0;
    // SATLIB ends its files with "%" and then a "0" that is not an empty clause.
    more = !is_empty(token) && !is_word(token, "%");
    if (more && !parse_integer(token, &literal)) bad_instance(instance, "expected a literal");
    if (llabs(literal) > header.variables) bad_instance(instance, "a variable is beyond the header's count");
    if (literal) {
      open = true;
      holds |= values[llabs(literal)] == sign(literal);
    } else if (more || open) {
      clauses++;
      satisfied += holds;
      if (!holds) printf("clause %ld, on line %ld, has no true literal\n", clauses, instance->line);
      open = holds = false;
    }
  }
  if (clauses != header.clauses) bad_instance(instance, "the number of clauses is not the header's");
  return satisfied;
}

int main(void) {
  Lexer instance = open_text("/input/public/instance", "instance");
  Lexer answer = open_text("/input/submission/assignment", "assignment");
  answer.rest = unwrap(answer.rest);
  Header header = read_header(&instance);
  int8_t *values = calloc((size_t)header.variables + 1, 1);
  if (!values) fail("calloc");

  long assigned = read_assignment(&answer, header.variables, values);
  long satisfied = count_satisfied(&instance, header, values);
  conclude(satisfied == header.clauses ? VERIFIED : REFUTED,
           "The assignment sets %ld of %ld variables and satisfies %ld of %ld clauses.", assigned,
           header.variables, satisfied, header.clauses);
}
