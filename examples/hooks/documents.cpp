// Causal attention within each of the documents that are packed into one sequence. Tiles between documents are skipped.
#include <kiln/ops.h>

using namespace kiln;

Value same_document(ops::Query query, ops::Key key, Tensor document) { return document(query) == document(key); }
KILN_EXPORT_HOOK(same_document);

// `document` holds a number for each position.
void attend(const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& document,
            const TensorView& out) {
  ops::attention(q, k, v, out, {.causal = true, .mask = ops::Hook(same_document)(document)});
}
