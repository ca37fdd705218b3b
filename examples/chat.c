/* chat_c PACKAGE QUESTION */
#include <hexlm/hexlm.h>
#include <stdio.h>
#include <string.h>

static int print_text(void* stream, int event, const char* data, size_t size) {
  if (event == HEXLM_TEXT) fwrite(data, 1, size, stream);
  return 0;
}

int main(int count, char** words) {
  if (count != 3) return 2;
  const hexlm_listener listener = {print_text, stdout};
  const char* options = "{\"max_tokens\": 32, \"temperature\": 0}";
  hexlm_model* model = NULL;
  hexlm_chat* chat = NULL;
  hexlm_reply* reply = NULL;

  hexlm_error* error = hexlm_model_load(words[1], NULL, NULL, &model);
  if (!error) error = hexlm_chat_start(model, NULL, &chat);
  if (!error) error = hexlm_chat_send(chat, words[2], strlen(words[2]), options, &listener, &reply);
  if (error) fprintf(stderr, "%s\n%s\n", hexlm_error_message(error), hexlm_error_hint(error));

  const int status = hexlm_error_kind(error);
  hexlm_error_free(error);
  hexlm_reply_free(reply);
  hexlm_chat_free(chat);
  hexlm_model_free(model);
  return status;
}
