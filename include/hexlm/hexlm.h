/* hexlm's C API, which mirrors hexlm.hpp. Nothing here prints. docs/reference/api.md is its manual.
 *
 * Text is UTF-8. `options` is NULL, or a JSON object with the names of the C++ structs' fields. A listener may be NULL.
 * A function that can fail returns NULL, or an error for the caller to free; its outputs are then NULL or 0. */
#ifndef HEXLM_HEXLM_H
#define HEXLM_HEXLM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming) */
typedef struct hexlm_error hexlm_error;
typedef struct hexlm_model hexlm_model;
typedef struct hexlm_chat hexlm_chat;
typedef struct hexlm_reply hexlm_reply;

enum { HEXLM_REFUSED = 1, HEXLM_USAGE, HEXLM_UNVERIFIED, HEXLM_CANCELLED };

/* Later releases may add more, which a listener should ignore. */
enum {
  HEXLM_TEXT = 1,
  HEXLM_REASONING,
  HEXLM_TOOL_CALL, /* JSON: id, name, arguments */
  HEXLM_NOTE,
  HEXLM_PROGRESS, /* JSON: label, done, total, in_bytes, ended; in a long job job_done, job_seconds_left */
  HEXLM_TICK,     /* no data; only a chance to stop */
  HEXLM_TOKEN     /* before its text. JSON: id, bytes, logprob; and top_logprobs, a list of the same */
};

typedef struct hexlm_listener {
  /* Runs on the calling thread. The data ends with a zero that `size` leaves out. Anything but 0 cancels the call. */
  int (*on_event)(void* user, int event, const char* data, size_t size);
  void* user;
} hexlm_listener;
/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

const char* hexlm_version(void);

int hexlm_error_kind(const hexlm_error* error);
const char* hexlm_error_message(const hexlm_error* error);
const char* hexlm_error_hint(const hexlm_error* error);

hexlm_error* hexlm_model_load(const char* path, const char* options, const hexlm_listener* listener,
                              hexlm_model** model);
hexlm_error* hexlm_model_info(const hexlm_model* model, char** json);
/* A JSON list of ids. */
hexlm_error* hexlm_model_tokenize(const hexlm_model* model, const char* text, size_t size, char** json);
/* `texts` is a JSON list of strings. The result has "vectors" and "tokens". */
hexlm_error* hexlm_model_embed(const hexlm_model* model, const char* texts, const char* options,
                               const hexlm_listener* listener, char** json);
/* A JSON list of names. */
hexlm_error* hexlm_parts_needed(const char* common, const char* options, char** json);

hexlm_error* hexlm_chat_start(const hexlm_model* model, const char* options, hexlm_chat** chat);
/* The bytes of a JPEG, PNG or WebP file, for the next call of the three below, whether that succeeds or not. */
hexlm_error* hexlm_chat_attach_image(hexlm_chat* chat, const void* bytes, size_t size);
hexlm_error* hexlm_chat_add(hexlm_chat* chat, const char* role, const char* text);
hexlm_error* hexlm_chat_add_json(hexlm_chat* chat, const char* messages, const hexlm_listener* listener);
/* Answers the user's text and attached images; or with NULL and no image, what has been added. */
hexlm_error* hexlm_chat_send(hexlm_chat* chat, const char* text, size_t size, const char* options,
                             const hexlm_listener* listener, hexlm_reply** reply);
hexlm_error* hexlm_chat_complete(hexlm_chat* chat, const char* text, size_t size, const char* options,
                                 const hexlm_listener* listener, hexlm_reply** reply);
hexlm_error* hexlm_chat_count_tokens(hexlm_chat* chat, const char* options, int* count);
/* The options are those of a reply. */
hexlm_error* hexlm_chat_save(hexlm_chat* chat, const char* path, const char* options, const hexlm_listener* listener);
hexlm_error* hexlm_chat_load(hexlm_chat* chat, const char* path, const hexlm_listener* listener);
hexlm_error* hexlm_chat_reset(hexlm_chat* chat);
/* From any thread. */
void hexlm_chat_cancel(hexlm_chat* chat);

/* These last as long as the reply. */
const char* hexlm_reply_text(const hexlm_reply* reply);
const char* hexlm_reply_json(const hexlm_reply* reply);

/* Each takes NULL. A model may go before its chats. A chat may go during a call that has reached its listener: that is
 * cancelled, and from another thread waited for. */
void hexlm_error_free(hexlm_error* error);
void hexlm_model_free(hexlm_model* model);
void hexlm_chat_free(hexlm_chat* chat);
void hexlm_reply_free(hexlm_reply* reply);
void hexlm_json_free(char* json);

/* Only in libhexlm_tools. The options and the results are those of the commands, as in {"soc": "SM8650"}. */
hexlm_error* hexlm_quantize(const char* model, const char* options, const hexlm_listener* listener, char** json);
hexlm_error* hexlm_compile(const char* model, const char* options, const hexlm_listener* listener, char** json);

#ifdef __cplusplus
}
#endif
#endif
