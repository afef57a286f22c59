#include "agent/collectors/nvtx/hooks.h"

#include "agent/collectors/nvtx/event.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <charconv>
#include <cstring>
#include <memory>
#include <utility>

#include "agent/collectors/nvtx/channel.h"
#include "agent/collectors/nvtx/open_ranges.h"
#include "agent/observers/latest.h"

#define NVTX_EXT_TYPES_GUARD
#include <nvtx3/nvtxDetail/nvtxExtTypes.h>

namespace stepscope::agent {
namespace {

using Domain = const NvtxString*;
using Attributes = const nvtxEventAttributes_t*;

const NvtxString kOwnDomain{"stepscope"};

std::uint32_t system_thread_id() { return static_cast<std::uint32_t>(syscall(SYS_gettid)); }

struct ThreadState {
  std::uint32_t id = system_thread_id();
  RangeStack stack;
  OpenRange step;  ///< Of the Python package. Its label is empty between steps.
  NvtxChannel::Sender sender;
};

/// A plain pointer, freed through a key: the destructors of the job's own thread-locals may still use NVTX.
thread_local ThreadState* thread_state = nullptr;

pthread_key_t thread_key() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void*) { delete std::exchange(thread_state, nullptr); });
    // A child forked before CUDA starts may go on to use it.
    pthread_atfork(nullptr, nullptr, [] {
      if (thread_state != nullptr) thread_state->id = system_thread_id();
    });
    return made;
  }();
  return key;
}

ThreadState& this_thread() {
  if (thread_state == nullptr) [[unlikely]] {
    thread_state = new ThreadState;
    pthread_setspecific(thread_key(), thread_state);
  }
  return *thread_state;
}

RangeTable& started_ranges() {
  static auto* const table = new RangeTable;
  return *table;
}

/// The same text always gives the same string, until a fixed budget is spent. Lock-free.
const NvtxString* register_nvtx_string(std::string_view text) {
  constexpr std::size_t kSlots = 16384, kProbes = 32, kMostBytes = std::size_t{2} << 20U;
  static std::array<std::atomic<const NvtxString*>, kSlots> slots;
  static std::atomic<std::size_t> bytes;
  static const NvtxString overflow{"(other)"};

  const std::size_t hash = std::hash<std::string_view>{}(text);
  for (std::size_t probe = 0; probe < kProbes; ++probe) {
    auto& slot = slots[(hash + probe) % kSlots];
    const NvtxString* held = slot.load();
    if (held == nullptr) {
      if (bytes.fetch_add(text.size()) > kMostBytes) break;
      auto fresh = std::make_unique<NvtxString>(NvtxString{std::string(text)});
      if (slot.compare_exchange_strong(held, fresh.get())) return fresh.release();
    }
    if (held->text == text) return held;
  }
  return &overflow;
}

void copy_text(std::string& label, const char* text) {
  if (text != nullptr) label.append(text, strnlen(text, kMostLabelBytes));
}

/// As UTF-8, whatever the job's locale.
void copy_text(std::string& label, const wchar_t* text) {
  for (; text != nullptr && *text != 0 && label.size() < kMostLabelBytes; ++text) {
    const auto code = std::bit_cast<std::uint32_t>(*text);
    const unsigned tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr std::array<unsigned, 4> kLead{0x00, 0xC0, 0xE0, 0xF0};
    label += static_cast<char>(kLead[tail] | code >> (6 * tail));
    for (unsigned left = tail; left-- > 0;) label += static_cast<char>(0x80U | (code >> (6 * left) & 0x3FU));
  }
}

/// A range described by payloads alone.
struct Payloads {
  const NvtxPayload* first = nullptr;
  std::size_t count = 0;
};

template <class Char>
void describe(OpenRange& range, const Char* text) {
  copy_text(range.label, text);
}

void describe(OpenRange& range, Payloads payloads) {
  const Domain domain = range.event.domain;
  if (payloads.first != nullptr && domain != nullptr && domain->text == "NCCL")
    read_nccl_payloads({payloads.first, payloads.count}, range.event.nccl);
}

std::int64_t integer_payload(const nvtxEventAttributes_t& attributes) {
  switch (attributes.payloadType) {
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
    case NVTX_PAYLOAD_TYPE_INT64: return attributes.payload.llValue;
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT32: return attributes.payload.uiValue;
    case NVTX_PAYLOAD_TYPE_INT32: return attributes.payload.iValue;
    default: return kNoNumber;
  }
}

void describe(OpenRange& range, StepMark mark) {
  range.event.payload = mark.tokens;
  range.label = kMarkedStep;
  std::array<char, 24> text{' '};
  if (mark.job_step()) range.label.append(text.data(), std::to_chars(&text[1], text.end(), mark.number).ptr);
}

void describe(OpenRange& range, Attributes attributes) {
  if (attributes == nullptr) return;
  range.event.category = attributes->category;
  range.event.has_color = attributes->colorType == NVTX_COLOR_ARGB;
  range.event.color = attributes->color;
  range.event.payload = integer_payload(*attributes);
  if (attributes->messageType == NVTX_MESSAGE_TYPE_ASCII) copy_text(range.label, attributes->message.ascii);
  if (attributes->messageType == NVTX_MESSAGE_TYPE_UNICODE)
    copy_text(range.label, attributes->message.unicode);
  if (attributes->messageType == NVTX_MESSAGE_TYPE_REGISTERED)
    range.event.registered = reinterpret_cast<const NvtxString*>(attributes->message.registered);
  if (static_cast<std::uint32_t>(attributes->payloadType) == kPayloadListType)
    describe(range, Payloads{reinterpret_cast<const NvtxPayload*>(attributes->payload.ullValue),
                             static_cast<std::size_t>(std::max(attributes->reserved0, 0))});
}

void begin(OpenRange& range, sink::NvtxType type, std::uint32_t thread, Domain domain, auto description) {
  range.event = {.domain = domain, .thread = thread, .type = type};
  range.label.clear();
  describe(range, description);
  if (const NvtxChannel* channel = NvtxChannel::current()) range.event.start = channel->now();
}

void finish(OpenRange& range, ThreadState& thread) {
  NvtxChannel* channel = NvtxChannel::current();
  if (channel == nullptr) return;
  range.event.end_thread = thread.id;
  thread.sender.send(*channel, range.event, range.label);
}

template <class Description>
int push(Domain domain, Description description) {
  ThreadState& thread = this_thread();
  begin(thread.stack.push(), sink::NvtxType::push_pop, thread.id, domain, description);
  return thread.stack.depth(domain) - 1;
}

int pop_with(Domain domain, Payloads payloads) {
  ThreadState& thread = this_thread();
  OpenRange* range = thread.stack.pop(domain);
  if (range == nullptr) return -1;
  describe(*range, payloads);
  finish(*range, thread);
  return thread.stack.depth(domain);
}
int pop(Domain domain) { return pop_with(domain, {}); }

void send_instant(sink::NvtxType type, std::uint32_t about_thread, Domain domain, auto description) {
  ThreadState& thread = this_thread();
  begin(thread.stack.push(), type, about_thread, domain, description);
  finish(*thread.stack.pop(domain), thread);
}

template <class Description>
void mark(Domain domain, Description description) {
  send_instant(sink::NvtxType::mark, this_thread().id, domain, description);
}

template <class Char>
void name_thread(std::uint32_t thread, const Char* name) {
  send_instant(sink::NvtxType::thread_name, thread, nullptr, name);
}

template <class Description>
std::uint64_t start(Domain domain, Description description) {
  return started_ranges().start([&](OpenRange& range) {
    begin(range, sink::NvtxType::start_end, this_thread().id, domain, description);
  });
}

void end(Domain, std::uint64_t id) {
  started_ranges().end(id, [](OpenRange& range) { finish(range, this_thread()); });
}

template <class Char>
const NvtxString* register_string(Domain, const Char* text) {
  std::string copy;
  copy_text(copy, text);
  return register_nvtx_string(copy);
}

// The Python package's marks have a domain of their own, so that they never pop one of the job's ranges.

/// `tokens` is 0 unless they have been counted since the step began.
void end_step(Domain, std::int64_t tokens) {
  ThreadState& thread = this_thread();
  if (tokens > 0) thread.step.event.payload = tokens;
  if (!thread.step.label.empty()) finish(thread.step, thread);
  thread.step.label.clear();
}

void begin_step(Domain domain, std::int64_t number, std::int64_t tokens) {
  end_step(domain, 0);
  ThreadState& thread = this_thread();
  begin(thread.step, sink::NvtxType::push_pop, thread.id, domain, StepMark{number, tokens});
}

int read_latest(char* text, std::size_t room) noexcept {
  return NvtxChannel::current() != nullptr ? copy_latest_figures(text, room) : 0;
}

/// The forms in which NVTX calls a function that takes a domain first. Running out of memory may cost us a
/// range, but must not reach the job. Flattening saves a fifth of a push and pop.
template <auto function>
struct Hook;

template <class Result, class First, class... Rest, Result (*function)(First, Rest...)>
struct Hook<function> {
  [[gnu::flatten]] static Result whole(First first, Rest... rest) noexcept {
    try {
      return function(first, rest...);
    } catch (const std::bad_alloc&) {
      return Result();
    }
  }
  static Result in_default_domain(Rest... rest) noexcept { return whole(nullptr, rest...); }
  static Result in_own_domain(Rest... rest) noexcept { return whole(&kOwnDomain, rest...); }
};

template <auto function>
int with_payloads(Domain domain, const NvtxPayload* first, std::size_t count) noexcept {
  return Hook<function>::whole(domain, Payloads{first, count});
}

class FunctionTable {
 public:
  FunctionTable(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &slots_, &size_) == 0) size_ = 0;
  }

  void set(unsigned id, auto* function) const {
    if (id < size_ && slots_[id] != nullptr) *slots_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  }

 private:
  NvtxFunctionTable slots_ = nullptr;
  unsigned size_ = 0;
};

/// python/stepscope/_agent.py asks for these, in this order. A later release may only append to them.
void install_package_hooks(const nvtxExtModuleSegment_t& segment) {
  const auto slot = [](auto* function) { return reinterpret_cast<std::intptr_t>(function); };
  const std::array functions{slot(Hook<begin_step>::in_own_domain), slot(Hook<end_step>::in_own_domain),
                             slot(Hook<push<const char*>>::in_own_domain), slot(Hook<pop>::in_own_domain),
                             slot(read_latest)};
  std::copy_n(functions.begin(), std::min(functions.size(), segment.slotCount), segment.functionSlots);
  want_latest_figures();
}

}  // namespace

bool install_nvtx_hooks(NvtxExportTables tables) noexcept {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(tables(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return false;

  const FunctionTable core(*callbacks, NVTX_CB_MODULE_CORE);
  core.set(NVTX_CBID_CORE_MarkEx, Hook<mark<Attributes>>::in_default_domain);
  core.set(NVTX_CBID_CORE_MarkA, Hook<mark<const char*>>::in_default_domain);
  core.set(NVTX_CBID_CORE_MarkW, Hook<mark<const wchar_t*>>::in_default_domain);
  core.set(NVTX_CBID_CORE_RangeStartEx, Hook<start<Attributes>>::in_default_domain);
  core.set(NVTX_CBID_CORE_RangeStartA, Hook<start<const char*>>::in_default_domain);
  core.set(NVTX_CBID_CORE_RangeStartW, Hook<start<const wchar_t*>>::in_default_domain);
  core.set(NVTX_CBID_CORE_RangeEnd, Hook<end>::in_default_domain);
  core.set(NVTX_CBID_CORE_RangePushEx, Hook<push<Attributes>>::in_default_domain);
  core.set(NVTX_CBID_CORE_RangePushA, Hook<push<const char*>>::in_default_domain);
  core.set(NVTX_CBID_CORE_RangePushW, Hook<push<const wchar_t*>>::in_default_domain);
  core.set(NVTX_CBID_CORE_RangePop, Hook<pop>::in_default_domain);
  core.set(NVTX_CBID_CORE_NameOsThreadA, Hook<name_thread<char>>::whole);
  core.set(NVTX_CBID_CORE_NameOsThreadW, Hook<name_thread<wchar_t>>::whole);

  const FunctionTable domains(*callbacks, NVTX_CB_MODULE_CORE2);
  domains.set(NVTX_CBID_CORE2_DomainMarkEx, Hook<mark<Attributes>>::whole);
  domains.set(NVTX_CBID_CORE2_DomainRangeStartEx, Hook<start<Attributes>>::whole);
  domains.set(NVTX_CBID_CORE2_DomainRangeEnd, Hook<end>::whole);
  domains.set(NVTX_CBID_CORE2_DomainRangePushEx, Hook<push<Attributes>>::whole);
  domains.set(NVTX_CBID_CORE2_DomainRangePop, Hook<pop>::whole);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringA, Hook<register_string<char>>::whole);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringW, Hook<register_string<wchar_t>>::whole);
  // A domain is no more than its name.
  domains.set(NVTX_CBID_CORE2_DomainCreateA, Hook<register_string<char>>::in_default_domain);
  domains.set(NVTX_CBID_CORE2_DomainCreateW, Hook<register_string<wchar_t>>::in_default_domain);
  return true;
}

bool install_nvtx_extension_hooks(NvtxExtension& extension) noexcept {
  constexpr int kPayloadModule = 2, kPackageModule = 0x5353;
  constexpr std::size_t kPushSlot = 3, kPopSlot = 4;
  if (extension.moduleId == kPackageModule && extension.segmentsCount > 0)
    install_package_hooks(extension.segments[0]);
  // Refusing a module that we have no use for would unload the library under the others.
  if (extension.moduleId != kPayloadModule || extension.segmentsCount == 0) return true;
  const nvtxExtModuleSegment_t& segment = extension.segments[0];
  if (segment.slotCount <= kPopSlot) return true;
  segment.functionSlots[kPushSlot] = reinterpret_cast<std::intptr_t>(with_payloads<push<Payloads>>);
  segment.functionSlots[kPopSlot] = reinterpret_cast<std::intptr_t>(with_payloads<pop_with>);
  return true;
}

}  // namespace stepscope::agent
