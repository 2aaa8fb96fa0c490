// A snapshot's answer for a whole page of rows, from the page's least and greatest xid.
//
//   switch (snapshot.had_finished_between(page.least_xid, page.greatest_xid)) {
//     case Verdict::kAll: return emit(page);
//     case Verdict::kNone: return;
//     case Verdict::kAskEach: snapshot.had_finished(page.xids, mask); ...
//   }

#ifndef MVCCKIT_VERDICT_H_
#define MVCCKIT_VERDICT_H_

namespace mvcckit {

// The result of a snapshot's `had_finished_between`, for a range of xids.
enum class Verdict {
  kNone,  // No xid in the range had finished.
  kAll,   // Every xid in the range had finished.
  // The answers may differ, so ask about each xid.
  kAskEach,
};

}  // namespace mvcckit

#endif  // MVCCKIT_VERDICT_H_
