// Scores predictions by the share that equal the protected labels.
//
// Both files are JSON arrays of booleans; the stage before this one has checked that of the
// predictions. In such a file, only `true` has a "t" and only `false` an "f".
#include "../verifier.h"

// The first letter of the next boolean, or 0 after the last.
static char next_boolean(Text *text) {
  while (text->at < text->end) {
    char letter = *text->at++;
    if (letter == 't' || letter == 'f') return letter;
  }
  return 0;
}

int main(void) {
  Text labels = read_file("/input/protected/labels.json");
  Text predictions = read_file("/input/submission/predictions");
  int total = 0, right = 0;
  for (char label; (label = next_boolean(&labels)); total++) {
    if (next_boolean(&predictions) == label)
      right++;
    else
      printf("point %d is wrong\n", total + 1);  // Gives a label away, so the log must be sealed.
  }
  if (2 * right <= total) conclude(REFUTED, "%d of %d predictions are right: no better than a coin.", right, total);

  char members[64];
  snprintf(members, sizeof members, VERIFIED ",\"score\":%.17g", (double)right / total);
  conclude(members, "%d of %d predictions are right.", right, total);
}
