// How many threads can usefully run at once.
#pragma once

// The processors in the affinity mask, or fewer if the container's CPU quota is lower. At least 1.
int processors_available(void);
