// Hides the Thrust header that makes tuples of all CUDA's vector types, most of which are absent.
#pragma once
