#include "calibration/import/cluster_draft.hpp"

#include "calibration/import/gpu_products.hpp"

namespace ringcast::topology_import {

void ClusterDraft::name_gpu(Hint hint, std::string_view name, std::string_view why) {
  const GpuProduct* product = product_named_in(name);
  if (gpu && !gpu->assumed && hint == Hint::device && product != product_named_in(gpu->value)) {
    throw InputError("the GPUs differ ({}, but {}); a cluster has one kind", gpu->why,
                     from_file(why));
  }
  if (gpu && (!gpu->assumed || hint != Hint::device)) return;
  gpu = FoundKey{"gpu", std::string(name), from_file(why), hint != Hint::device};
  if (product != nullptr) suggest_base(hint, product->nearest, why);
}

}  // namespace ringcast::topology_import
