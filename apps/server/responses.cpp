#include "server/responses.hpp"

#include <ctime>
#include <random>

namespace hexlm::server {
namespace {

/// Whoever knows a response's id can read it.
std::string unguessable_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}_{:08x}{:08x}{:08x}{:08x}", prefix, random(), random(), random(), random());
}

}  // namespace

void ResponseStore::add(Entry entry) {
  if (entry.response.size() + entry.items.size() > kMostBytes) return;  // it would push out all others
  const std::lock_guard lock(mutex_);
  entries_.push_front(std::move(entry));
  size_t bytes = 0;
  const auto is_too_much = [&](const Entry& one) {
    return (bytes += one.response.size() + one.items.size()) > kMostBytes;
  };
  entries_.erase(std::ranges::find_if(entries_, is_too_much), entries_.end());
}

ResponseStore::Entry ResponseStore::find(const std::string& id, bool removes) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, id, &Entry::id);
  if (found == entries_.end()) {
    throw Refusal{404,
                  fmt::format("there is no response {}; the server keeps only its latest, and only while it runs", id),
                  "previous_response_id", "previous_response_not_found"};
  }
  Entry entry = *found;
  entries_.splice(entries_.begin(), entries_, found);
  if (removes) entries_.pop_front();
  return entry;
}

struct ItemResponder::TextKind {
  const char* id_prefix;
  Json item;
  Json part;

  std::string event(const char* step) const { return fmt::format("{}.{}", part["type"].get<std::string>(), step); }
};

ItemResponder::ItemResponder(const ResponsesRequest& request, const std::string& model, ResponseStore& store,
                             Connection* events)
    : Responder(events), request_(request), store_(store), response_(request.echoed) {
  const api::ReplyOptions& options = request.chat.options;
  response_.update({{"id", unguessable_id("resp")},
                    {"object", "response"},
                    {"created_at", std::time(nullptr)},
                    {"model", model},
                    {"status", "in_progress"},
                    {"output", Json::array()},
                    {"error", nullptr},
                    {"incomplete_details", nullptr},
                    {"usage", nullptr},
                    {"store", request.is_stored},
                    {"temperature", options.temperature},
                    {"top_p", options.top_p},
                    {"parallel_tool_calls", options.parallel_tool_calls}});
}

void ItemResponder::send(const std::string& type, Json event) {
  if (stream() == nullptr) return;
  event.update({{"type", "response." + type}, {"sequence_number", events_++}});
  stream()->send_event(format_json(event, -1), "response." + type);
}

void ItemResponder::send_of_item(const std::string& type, Json event) {
  event["output_index"] = response_["output"].size() - 1;
  if (!event.contains("item")) event["item_id"] = response_["output"].back()["id"];
  send(type, std::move(event));
}

void ItemResponder::send_of_text(const std::string& type, Json event) {
  event["content_index"] = 0;
  if (type.starts_with("output_text")) event["logprobs"] = Json::array();
  send_of_item(type, std::move(event));
}

void ItemResponder::add_item(const char* id_prefix, Json item) {
  end_text("completed");
  item.update({{"id", unguessable_id(id_prefix)}, {"status", "in_progress"}});
  response_["output"].push_back(item);
  send_of_item("output_item.added", {{"item", item}});
}

void ItemResponder::end_item(const char* status) {
  response_["output"].back()["status"] = status;
  send_of_item("output_item.done", {{"item", response_["output"].back()}});
}

void ItemResponder::add_text(const TextKind& kind, std::string_view piece) {
  if (open_text_ != &kind) {
    add_item(kind.id_prefix, kind.item);
    open_text_ = &kind;
    response_["output"].back()["content"].push_back(kind.part);
    send_of_text("content_part.added", {{"part", kind.part}});
  }
  response_["output"].back()["content"][0]["text"].get_ref<std::string&>() += piece;
  send_of_text(kind.event("delta"), {{"delta", std::string(piece)}});
}

void ItemResponder::end_text(const char* status) {
  const TextKind* kind = std::exchange(open_text_, nullptr);
  if (kind == nullptr) return;
  const Json part = response_["output"].back()["content"][0];
  send_of_text(kind->event("done"), {{"text", part["text"]}});
  send_of_text("content_part.done", {{"part", part}});
  end_item(status);
}

void ItemResponder::add_call(const api::ToolCall& call, const char* status) {
  add_item("fc", {{"type", "function_call"}, {"call_id", call.id}, {"name", call.name}, {"arguments", ""}});
  response_["output"].back()["arguments"] = call.arguments;
  send_of_item("function_call_arguments.delta", {{"delta", call.arguments}});
  send_of_item("function_call_arguments.done", {{"name", call.name}, {"arguments", call.arguments}});
  end_item(status);
}

api::Listener ItemResponder::begin_choice() {
  static const TextKind message = {"msg",
                                   {{"type", "message"}, {"role", "assistant"}, {"content", Json::array()}},
                                   {{"type", "output_text"}, {"text", ""}, {"annotations", Json::array()}}};
  static const TextKind reasoning = {"rs",
                                     {{"type", "reasoning"}, {"summary", Json::array()}, {"content", Json::array()}},
                                     {{"type", "reasoning_text"}, {"text", ""}}};
  for (const char* type : {"created", "in_progress"}) send(type, {{"response", response_}});
  return {.on_text = [this](std::string_view piece) { add_text(message, piece); },
          .on_reasoning =
              [this](std::string_view piece) {
                reasoning_tokens_ = tokens_;
                add_text(reasoning, piece);
              },
          .on_tool_call = [this](const api::ToolCall& call) { add_call(call, "completed"); },
          .on_token = [this](const auto& /*chosen*/, const auto& /*likeliest*/) { ++tokens_; }};
}

void ItemResponder::end_choice(const api::Reply& reply) {
  const bool is_cut_off = reply.finish_reason == "length";
  const char* status = is_cut_off ? "incomplete" : "completed";
  end_text(status);
  OrderedJson items = request_.items;
  for (const Json& item : response_["output"]) items.push_back(OrderedJson::parse(format_json(item, -1)));
  if (reply.unfinished_call) add_call(*reply.unfinished_call, "incomplete");  // which no later prompt could hold
  response_["status"] = status;
  if (is_cut_off) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
  response_["usage"] = {{"input_tokens", reply.prompt_ids.size()},
                        {"input_tokens_details", {{"cached_tokens", reply.reused_tokens}, {"cache_write_tokens", 0}}},
                        {"output_tokens", reply.ids.size()},
                        {"output_tokens_details", {{"reasoning_tokens", reasoning_tokens_}}},
                        {"total_tokens", reply.prompt_ids.size() + reply.ids.size()}};
  if (request_.is_stored) store_.add({response_["id"], format_json(response_, -1), items.dump()});
}

void ItemResponder::end_stream(const std::optional<Refusal>& failure) {
  if (failure)
    response_.update({{"status", "failed"}, {"error", {{"code", "server_error"}, {"message", failure->message}}}});
  send(response_["status"], {{"response", response_}});
}

}  // namespace hexlm::server
