"""`rerank` and `best_of_n`, for diffusers pipelines. diffusers itself is never imported."""
