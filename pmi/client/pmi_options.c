/* libpmi: turning a command line into pairs, with the results that Slurm's library gives. */
#include <stdlib.h>
#include <string.h>

#include "pmi/client/pmi.h"

/* It takes the leading arguments of the form PMI_NAME=VALUE. */
int PMI_Parse_option(int count, char* arguments[], int* parsed, PMI_keyval_t** pairs, int* size) {
  if (count < 0) return PMI_ERR_INVALID_NUM_ARGS;
  if (!parsed) return PMI_ERR_INVALID_NUM_PARSED;
  if (!pairs) return PMI_ERR_INVALID_KEYVALP;
  if (!size) return PMI_ERR_INVALID_SIZE;
  int taken = 0;
  while (taken < count && strncmp(arguments[taken], "PMI_", 4) == 0 &&
         strchr(arguments[taken], '='))
    taken++;
  *pairs = taken > 0 ? calloc((size_t)taken, sizeof **pairs) : NULL;
  if (taken > 0 && !*pairs) return PMI_ERR_NOMEM;
  for (int i = 0; i < taken; i++) {
    const size_t key_size = strcspn(arguments[i], "=");
    (*pairs)[i].key = strndup(arguments[i], key_size);
    (*pairs)[i].val = strdup(arguments[i] + key_size + 1);
  }
  *parsed = *size = taken;
  return PMI_SUCCESS;
}

/* An option is a key, and a word after it its value. The program's name is a value with no key. */
int PMI_Args_to_keyval(int* count, char* (*arguments)[], PMI_keyval_t** pairs, int* size) {
  if (!count || !arguments || !pairs || !size || *count < 1) return PMI_ERR_INVALID_ARG;
  PMI_keyval_t* found = calloc((size_t)*count, sizeof *found);
  if (!found) return PMI_ERR_NOMEM;
  int used = 0;
  for (int i = 0; i < *count; i++) {
    const char* word = (*arguments)[i];
    if (word[0] == '-') {
      found[used++].key = strdup(word);
    } else if (i == 0) {
      found[used++].val = strdup(word);
    } else if (!found[used - 1].val) {
      found[used - 1].val = strdup(word);
    } else {
      PMI_Free_keyvals(found, used);
      return PMI_ERR_INVALID_ARG;
    }
  }
  *pairs = found;
  *size = used;
  return PMI_SUCCESS;
}

int PMI_Free_keyvals(PMI_keyval_t pairs[], int size) {
  if (size < 0 || (size > 0 && !pairs)) return PMI_ERR_INVALID_ARG;
  for (int i = 0; i < size; i++) {
    free(pairs[i].key);
    free(pairs[i].val);
  }
  free(pairs);
  return PMI_SUCCESS;
}

/* The text would describe the library's own options, of which there are none. */
int PMI_Get_options(char* text, int* length) {
  if (!text || !length) return PMI_ERR_INVALID_ARG;
  if (*length < 1) return PMI_ERR_NOMEM;
  text[0] = '\0';
  return PMI_SUCCESS;
}
