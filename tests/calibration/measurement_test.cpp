#include "calibration/measurement.hpp"
