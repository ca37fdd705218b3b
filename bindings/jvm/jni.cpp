// The C API for Hexlm.kt. Text passes as byte arrays, since JNI's own strings are not UTF-8.
#include <hexlm/hexlm.h>
#include <jni.h>

#include <cstdlib>
#include <memory>
#include <string>

namespace {

std::string bytes_of(JNIEnv* env, jbyteArray array) {
  std::string bytes(env->GetArrayLength(array), '\0');
  env->GetByteArrayRegion(array, 0, static_cast<jsize>(bytes.size()), reinterpret_cast<jbyte*>(bytes.data()));
  return bytes;
}

jbyteArray array_of(JNIEnv* env, std::string_view bytes) {
  if (env->ExceptionCheck() == JNI_TRUE) return nullptr;
  jbyteArray array = env->NewByteArray(static_cast<jsize>(bytes.size()));
  if (array != nullptr)
    env->SetByteArrayRegion(array, 0, static_cast<jsize>(bytes.size()), reinterpret_cast<const jbyte*>(bytes.data()));
  return array;
}

/// Throws it in the JVM, unless a listener has thrown first.
void raise_in(JNIEnv* env, hexlm_error* given) {
  const std::unique_ptr<hexlm_error, decltype(&hexlm_error_free)> error(given, hexlm_error_free);
  if (!error) return;
  jbyteArray message = array_of(env, hexlm_error_message(given));
  jbyteArray hint = array_of(env, hexlm_error_hint(given));
  jclass type = hint == nullptr ? nullptr : env->FindClass("hexlm/HexlmException");
  jmethodID constructor = type == nullptr ? nullptr : env->GetMethodID(type, "<init>", "(I[B[B)V");
  if (constructor == nullptr) return;
  jobject thrown = env->NewObject(type, constructor, hexlm_error_kind(given), message, hint);
  if (thrown != nullptr) env->Throw(static_cast<jthrowable>(thrown));
}

class Forwarder {
 public:
  Forwarder(JNIEnv* env, jobject events)
      : env_(env), events_(events), method_(env->GetMethodID(env->GetObjectClass(events), "on", "(I[B)Z")) {}

  const hexlm_listener* listener() const { return &listener_; }

 private:
  static int on_event(void* user, int event, const char* data, size_t size) {
    const auto& self = *static_cast<Forwarder*>(user);
    if (self.method_ == nullptr) return 1;  // a minifier has removed it, and the JVM throws that
    jbyteArray array = array_of(self.env_, {data, size});
    if (array == nullptr) return 1;
    const bool stops = self.env_->CallBooleanMethod(self.events_, self.method_, event, array) == JNI_TRUE;
    const bool has_thrown = self.env_->ExceptionCheck() == JNI_TRUE;
    self.env_->DeleteLocalRef(array);
    return stops || has_thrown ? 1 : 0;
  }

  JNIEnv* env_;
  jobject events_;
  jmethodID method_;
  hexlm_listener listener_ = {on_event, this};
};

template <class T>
T* handle(jlong number) {
  return reinterpret_cast<T*>(number);  // NOLINT(performance-no-int-to-ptr)
}

jbyteArray taken(JNIEnv* env, char* json) {
  const std::unique_ptr<char, decltype(&hexlm_json_free)> owned(json, hexlm_json_free);
  return json == nullptr ? nullptr : array_of(env, json);
}

}  // namespace

#define HEXLM_NATIVE(Result, name, ...)                                                                        \
  extern "C" JNIEXPORT Result JNICALL Java_hexlm_Native_##name([[maybe_unused]] JNIEnv* env, jobject /*self*/, \
                                                               __VA_ARGS__)

HEXLM_NATIVE(void, setEnvironment, jbyteArray name, jbyteArray value) {
  ::setenv(bytes_of(env, name).c_str(), bytes_of(env, value).c_str(), 1);
}

HEXLM_NATIVE(jbyteArray, getEnvironment, jbyteArray name) {
  const char* value = std::getenv(bytes_of(env, name).c_str());
  return array_of(env, value == nullptr ? "" : value);
}

HEXLM_NATIVE(jbyteArray, partsNeeded, jbyteArray common, jbyteArray options) {
  char* json = nullptr;
  raise_in(env, hexlm_parts_needed(bytes_of(env, common).c_str(), bytes_of(env, options).c_str(), &json));
  return taken(env, json);
}

HEXLM_NATIVE(jlong, load, jbyteArray path, jbyteArray options, jobject events) {
  hexlm_model* model = nullptr;
  raise_in(env, hexlm_model_load(bytes_of(env, path).c_str(), bytes_of(env, options).c_str(),
                                 Forwarder(env, events).listener(), &model));
  if (env->ExceptionCheck() == JNI_TRUE) hexlm_model_free(model);
  return reinterpret_cast<jlong>(model);
}

HEXLM_NATIVE(jbyteArray, info, jlong model) {
  char* json = nullptr;
  raise_in(env, hexlm_model_info(handle<hexlm_model>(model), &json));
  return taken(env, json);
}

HEXLM_NATIVE(jbyteArray, embed, jlong model, jbyteArray texts, jbyteArray options, jobject events) {
  char* json = nullptr;
  raise_in(env, hexlm_model_embed(handle<hexlm_model>(model), bytes_of(env, texts).c_str(),
                                  bytes_of(env, options).c_str(), Forwarder(env, events).listener(), &json));
  return taken(env, json);
}

HEXLM_NATIVE(jlong, start, jlong model, jbyteArray options) {
  hexlm_chat* chat = nullptr;
  raise_in(env, hexlm_chat_start(handle<hexlm_model>(model), bytes_of(env, options).c_str(), &chat));
  return reinterpret_cast<jlong>(chat);
}

HEXLM_NATIVE(void, attach, jlong chat, jbyteArray image) {
  const std::string bytes = bytes_of(env, image);
  raise_in(env, hexlm_chat_attach_image(handle<hexlm_chat>(chat), bytes.data(), bytes.size()));
}

HEXLM_NATIVE(void, add, jlong chat, jbyteArray messages) {
  raise_in(env, hexlm_chat_add_json(handle<hexlm_chat>(chat), bytes_of(env, messages).c_str(), nullptr));
}

HEXLM_NATIVE(jbyteArray, send, jlong chat, jbyteArray text, jbyteArray options, jobject events) {
  const std::string bytes = text == nullptr ? "" : bytes_of(env, text);
  hexlm_reply* reply = nullptr;
  raise_in(env, hexlm_chat_send(handle<hexlm_chat>(chat), text == nullptr ? nullptr : bytes.data(), bytes.size(),
                                bytes_of(env, options).c_str(), Forwarder(env, events).listener(), &reply));
  const std::unique_ptr<hexlm_reply, decltype(&hexlm_reply_free)> owned(reply, hexlm_reply_free);
  return array_of(env, hexlm_reply_json(reply));
}

HEXLM_NATIVE(jint, countTokens, jlong chat, jbyteArray options) {
  int count = 0;
  raise_in(env, hexlm_chat_count_tokens(handle<hexlm_chat>(chat), bytes_of(env, options).c_str(), &count));
  return count;
}

HEXLM_NATIVE(void, saveChat, jlong chat, jbyteArray path, jbyteArray options, jobject events) {
  raise_in(env, hexlm_chat_save(handle<hexlm_chat>(chat), bytes_of(env, path).c_str(), bytes_of(env, options).c_str(),
                                Forwarder(env, events).listener()));
}

HEXLM_NATIVE(void, loadChat, jlong chat, jbyteArray path, jobject events) {
  raise_in(env,
           hexlm_chat_load(handle<hexlm_chat>(chat), bytes_of(env, path).c_str(), Forwarder(env, events).listener()));
}

HEXLM_NATIVE(void, reset, jlong chat) { raise_in(env, hexlm_chat_reset(handle<hexlm_chat>(chat))); }
HEXLM_NATIVE(void, cancel, jlong chat) { hexlm_chat_cancel(handle<hexlm_chat>(chat)); }
HEXLM_NATIVE(void, freeChat, jlong chat) { hexlm_chat_free(handle<hexlm_chat>(chat)); }
HEXLM_NATIVE(void, freeModel, jlong model) { hexlm_model_free(handle<hexlm_model>(model)); }
