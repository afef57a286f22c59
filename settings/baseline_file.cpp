#include "settings/baseline_file.h"

#include <rapidjson/document.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <set>

#include "trace/error.h"
#include "trace/text.h"
#include "trace/typed_text.h"

namespace stepscope::settings {
namespace {

namespace fs = std::filesystem;
using Json = rapidjson::Value;

/// A baseline takes a few kilobytes. A file that is far larger is a trace, and is not worth reading whole.
constexpr std::uintmax_t kMostBytes = 4U << 20U;
/// A step of a day, or a billion of anything else: far enough from overflow for every sum taken later.
constexpr double kLongestMs = 86'400'000, kLargestCount = 1e9;

/// Notepad adds a byte order mark, and PowerShell's `>` writes UTF-16.
std::string as_utf8(const std::string& bytes) {
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> in(memory);
  if (in.GetType() == rapidjson::kUTF8) return bytes.substr(in.HasBOM() ? 3 : 0);
  rapidjson::StringBuffer out;
  while (in.Peek() != 0)
    if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(in, out)) break;
  return {out.GetString(), out.GetSize()};
}

std::string read_text(const fs::path& path) {
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) throw Error("it is not a plain file");
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) throw Error(error.message());
  if (size > kMostBytes) throw Error("it is too large to be one");
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)))
    throw Error(std::strerror(errno));
  std::string text = as_utf8(bytes);
  text.erase(text.find_last_not_of("\x1A \r\n") + 1);  // Some Windows tools end a file with Ctrl-Z.
  return text;
}

/// RapidJSON recurses for each level of nesting, so without a limit a damaged file could overflow the stack.
struct ShallowDocument : rapidjson::Document {
  static constexpr int kDeepest = 31;  // A baseline has three levels.

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the parser is a template on this type.
  bool StartObject() { return ++depth <= kDeepest && rapidjson::Document::StartObject(); }
  bool StartArray() { return ++depth <= kDeepest && rapidjson::Document::StartArray(); }
  bool EndObject(rapidjson::SizeType members) {
    return depth-- > 0 && rapidjson::Document::EndObject(members);
  }
  bool EndArray(rapidjson::SizeType items) { return depth-- > 0 && rapidjson::Document::EndArray(items); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  int depth = 0;
};

/// Accepts comments and trailing commas. Throws Error, naming the line at fault.
void parse_json(const std::string& text, ShallowDocument& document) {
  const auto line_at = [&](std::size_t offset) {
    return std::ranges::count(text.substr(0, offset), '\n') + 1;
  };
  if (const std::size_t marker = ("\n" + text).find("\n<<<<<<<"); marker != std::string::npos)
    throw Error(sformat("line {} starts an unresolved merge conflict", line_at(marker)));
  constexpr unsigned kLenient = rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag;
  rapidjson::ParseResult result;
  auto parse = [&](rapidjson::Document&) {
    rapidjson::StringStream in(text.c_str());
    result = rapidjson::Reader().Parse<kLenient>(in, document);
    return !result.IsError();
  };
  document.Populate(parse);
  if (!result.IsError()) return;
  if (result.Offset() >= text.size()) throw Error(text.empty() ? "it is empty" : "it is cut short");
  const auto line = line_at(result.Offset());
  if (result.Code() == rapidjson::kParseErrorTermination)
    throw Error(sformat("line {} nests too deeply", line));
  throw Error(sformat("line {} is not valid JSON: {}", line, rapidjson::GetParseError_En(result.Code())));
}

std::string_view string_in(const Json& value) { return {value.GetString(), value.GetStringLength()}; }

/// One object of the file. Absent and null fields read alike.
class Fields {
 public:
  Fields(const Json& object, std::string place) : object_(object), place_(std::move(place)) {
    if (!object.IsObject()) throw Error(sformat("{} must be a JSON object", place_.empty() ? "it" : place_));
    std::set<std::string_view> seen;
    for (const auto& member : object.GetObject())
      if (!seen.insert(string_in(member.name)).second) refuse(string_in(member.name), "appears twice");
  }

  [[noreturn]] void refuse(std::string_view name, std::string_view fault) const {
    throw Error(sformat("\"{}\" {}", place_of(name), fault));
  }

  std::optional<double> number(std::string_view name, double most) const {
    const Json* value = find(name);
    if (value == nullptr) return std::nullopt;
    if (!value->IsNumber()) refuse(name, "must be a plain number, with no quotes or unit");
    if (value->GetDouble() < 0 || value->GetDouble() > most)
      refuse(name, sformat("must lie between 0 and {:.0f}", most));
    return value->GetDouble();
  }

  std::int64_t count(std::string_view name, std::int64_t otherwise) const {
    const std::optional<double> value = number(name, kLargestCount);
    if (value && *value != std::floor(*value)) refuse(name, "must be a whole number");
    return value ? std::llround(*value) : otherwise;
  }

  std::optional<Duration> time(std::string_view name) const {
    const std::optional<double> ms = number(name, kLongestMs);
    return ms ? std::optional(Duration{std::llround(*ms * 1e6)}) : std::nullopt;
  }

  /// From NAME_ms and NAME_error_ms.
  analysis::Estimate estimate(const std::string& name) const {
    return {time(name + "_ms").value_or(0ns), time(name + "_error_ms").value_or(0ns)};
  }

  std::string text(std::string_view name) const {
    const Json* value = find(name);
    if (value != nullptr && !value->IsString()) refuse(name, "must be text in double quotes");
    return std::string(value != nullptr ? string_in(*value) : "");
  }

  template <class E>
  std::optional<E> choice(std::string_view name) const {
    return parse_enum<E>(lowercase(as_meant(text(name))));
  }

  bool truth(std::string_view name) const {
    const Json* value = find(name);
    if (value != nullptr && !value->IsBool()) refuse(name, "must be true or false");
    return value != nullptr && value->GetBool();
  }

  std::optional<Fields> object(std::string_view name) const {
    const Json* value = find(name);
    return value != nullptr ? std::optional(Fields(*value, place_of(name))) : std::nullopt;
  }

  std::vector<Fields> objects(std::string_view name) const {
    std::vector<Fields> items;
    const Json* value = find(name);
    if (value == nullptr) return items;
    if (!value->IsArray()) refuse(name, "must be a list in square brackets");
    for (const Json& item : value->GetArray())
      items.emplace_back(item, sformat("{}[{}]", name, items.size()));
    return items;
  }

 private:
  const Json* find(std::string_view name) const {
    const auto member = object_.FindMember(Json(rapidjson::StringRef(name.data(), name.size())));
    return member == object_.MemberEnd() || member->value.IsNull() ? nullptr : &member->value;
  }
  std::string place_of(std::string_view name) const {
    return sformat("{}{}{}", place_, place_.empty() ? "" : ".", name);
  }

  const Json& object_;
  std::string place_;
};

template <class E>
PerEnum<E, analysis::Estimate> parts_of(const Fields& top, const std::string& name) {
  PerEnum<E, analysis::Estimate> parts;
  const std::optional<Fields> means = top.object(name + "_ms"), errors = top.object(name + "_error_ms");
  for (const E part : all_of<E>()) {
    if (means) parts[part].mean = means->time(name_of(part)).value_or(0ns);
    if (errors) parts[part].error = errors->time(name_of(part)).value_or(0ns);
  }
  return parts;
}

void check_format(const Fields& top) {
  if (top.text("kind") != analysis::kBaselineKind)
    top.refuse("kind", sformat("must be \"{}\"; stepscope analyze --save-baseline FILE writes one",
                               analysis::kBaselineKind));
  const std::int64_t format = top.count("format", 0);
  if (format > analysis::kBaselineFormat)
    top.refuse("format",
               sformat("is {}, and this stepscope reads {}: upgrade it", format, analysis::kBaselineFormat));
  if (format < 1) top.refuse("format", sformat("must be {}", analysis::kBaselineFormat));
}

Recorder recorder_of(const Fields& top) {
  if (const auto recorder = top.choice<Recorder>("recorder")) return *recorder;
  std::string choices;
  for (const std::string_view name : names_of(Recorder{}))
    choices.append(choices.empty() ? "" : ", ").append(name);
  top.refuse("recorder", "must be one of " + choices);
}

void read_lists(const Fields& top, analysis::RunProfile& profile) {
  for (const Fields& finding : top.objects("findings"))
    profile.findings.push_back(
        {finding.text("id"), finding.time("recoverable_ms"), finding.text("evidence")});
  for (const Fields& kernel : top.objects("kernels")) {
    const std::string name = kernel.text("name");
    if (name.empty()) kernel.refuse("name", "is missing");
    profile.kernels.push_back({name, analysis::kernel_kind(name),
                               kernel.number("launches", kLargestCount).value_or(0),
                               kernel.estimate("work")});
  }
  profile.sampled = top.truth("sampled");
  for (const auto kind : all_of<analysis::PlaceKind>())
    for (const Fields& place : top.objects(name_of(kind)))
      profile.places.push_back({kind, place.text(kind == analysis::PlaceKind::site ? "function" : "name"),
                                place.text("file"), static_cast<int>(place.count("line", 0)),
                                place.estimate("time")});
}

analysis::RunProfile profile_from(const Fields& top) {
  check_format(top);
  // A step time that someone typed in, with no steps behind it, is taken as exact.
  constexpr std::int64_t kTypedSamples = 10;
  constexpr double kLargestRate = 1e15;
  analysis::RunProfile profile{
      .recorder = recorder_of(top),
      .gpu = top.text("gpu"),
      .ranks = static_cast<int>(top.count("ranks", 1)),
      .step_class = top.choice<StepClass>("class").value_or(StepClass::unknown),
      .steps = top.count("steps", 1),
      .samples = top.count("samples", kTypedSamples),
      .step = top.estimate("step"),
      .median_step = top.time("median_step_ms"),
      .slow_steps = top.count("slow_steps", 0),
      .slow_excess = top.estimate("slow_excess"),
      .measured = !top.truth("calls_only"),
      .budget = parts_of<BudgetPart>(top, "budget"),
      .idle = parts_of<IdleCause>(top, "idle"),
      .unlisted_work = top.time("unlisted_work_ms").value_or(0ns),
      .counters = top.truth("counters"),
      .graphs = top.choice<analysis::GraphDetail>("graphs").value_or(analysis::GraphDetail::unknown),
      .tokens_per_second = top.number("tokens_per_second", kLargestRate),
      .mfu = top.number("mfu", kLargestRate),
      .sm_clock_mhz = top.number("sm_clock_mhz", kLargestRate)};
  if (profile.step.mean <= 0ns) top.refuse("step_ms", "must be given, and above 0");
  if (profile.steps == 0) top.refuse("steps", "must be at least 1");
  read_lists(top, profile);
  return profile;
}

}  // namespace

bool looks_like_baseline(const fs::path& path) {
  try {
    const std::string text = read_text(path);
    return !text.starts_with("SQLite") && !contains(text, "\"traceEvents\"") &&
           contains_any(text, {analysis::kBaselineKind, "\"step_ms\""});
  } catch (const Error&) {
    return false;  // The trace readers will say why it cannot be read.
  }
}

analysis::RunProfile read_baseline(const fs::path& path) {
  try {
    ShallowDocument document;
    parse_json(read_text(path), document);
    analysis::RunProfile profile = profile_from(Fields(document, ""));
    profile.label = path.string();
    return profile;
  } catch (const Error& error) {
    throw Error(sformat("cannot use the baseline {}: {}", path.string(), error.what()));
  }
}

}  // namespace stepscope::settings
