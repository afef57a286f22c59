#include "job/run_notes.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>

#include "trace/descriptor.h"
#include "trace/text.h"

namespace stepscope::job {
namespace {

constexpr std::string_view kNotePrefix = ".stepscope-run-";

std::string note_name(const RunNote& note) {
  return sformat("{}{}-{}{}", kNotePrefix, note.started_ns, note.launch,
                 note.status ? sformat("-{}", *note.status) : "");
}

std::optional<RunNote> parse_note(std::string_view name) {
  if (!name.starts_with(kNotePrefix)) return std::nullopt;
  std::string_view rest = name.substr(kNotePrefix.size());
  const auto next_word = [&] {
    const std::string_view word = rest.substr(0, rest.find('-'));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    return word;
  };
  RunNote note;
  const std::string_view started = next_word();
  std::from_chars(started.data(), started.data() + started.size(), note.started_ns);
  note.launch = next_word();
  if (!rest.empty()) std::from_chars(rest.data(), rest.data() + rest.size(), note.status.emplace());
  return note_name(note) == name ? std::optional(note) : std::nullopt;
}

}  // namespace

std::vector<RunNote> read_run_notes(const std::filesystem::path& folder) {
  std::vector<RunNote> notes;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (std::optional<RunNote> note = parse_note(entry->path().filename().native()))
      notes.push_back(std::move(*note));
  return notes;
}

void leave_run_note(const std::filesystem::path& folder, const RunNote& note) {
  const Descriptor file(
      open((folder / note_name(note)).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
}

void clear_run_notes(const std::filesystem::path& folder, const RunNote& run) {
  // With one `run` for each rank, a peer that began a moment earlier may just have noted its failure.
  constexpr std::int64_t kSameJobNs = 60'000'000'000;
  for (const RunNote& note : read_run_notes(folder))
    if (note.launch == run.launch ? !note.status : note.started_ns < run.started_ns - kSameJobNs)
      unlink((folder / note_name(note)).c_str());
}

}  // namespace stepscope::job
