// Both of the encoder's LSTMs for a whole batch, in one launch. SIZE, the width of one LSTM's
// state, is defined when this is compiled.
//
// The grid is (windows, 2 directions). A block walks one window in one direction, and has a thread
// for each unit of each gate, which keeps its column of the recurrent matrix in registers.

enum { INPUT, FORGET, CANDIDATE, OUTPUT, GATES };  // PyTorch's order
constexpr int ROW = GATES * 2 * SIZE;              // a row is [gate, direction, unit]

// `gates` has a row for each token: the part of each gate that depends on the character alone. The
// states replace the first 2 * SIZE values of each row. `recurrence` has SIZE rows. Window `i` is
// the tokens from `starts[i]` up to `starts[i + 1]`, and is never empty.
extern "C" __global__ void __launch_bounds__(GATES * SIZE)
    lstm(float* gates, const float* recurrence, const int* starts) {
  __shared__ float state[SIZE], activated[GATES][SIZE];
  const int gate = threadIdx.x / SIZE, unit = threadIdx.x % SIZE, leftward = blockIdx.y;
  const int column = (gate * 2 + leftward) * SIZE + unit;
  const int first = starts[blockIdx.x], length = starts[blockIdx.x + 1] - first;
  const int stride = leftward ? -ROW : ROW;
  long long at = (long long)(leftward ? first + length - 1 : first) * ROW + column;

  float weights[SIZE], cell = 0, ahead = gates[at];
#pragma unroll
  for (int from = 0; from < SIZE; from++) weights[from] = recurrence[from * ROW + column];
  if (gate == INPUT) state[unit] = 0;

  for (int step = 1; step <= length; step++, at += stride) {
    // Four sums, and the next token read early, so that the thread need not wait for either.
    float sums[4] = {ahead, 0, 0, 0};
    if (step < length) ahead = gates[at + stride];
    __syncthreads();
#pragma unroll
    for (int from = 0; from < SIZE; from++) sums[from % 4] += weights[from] * state[from];
    const float total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    activated[gate][unit] = gate == CANDIDATE ? tanhf(total) : 1 / (1 + expf(-total));
    __syncthreads();
    if (gate == INPUT) {
      cell = activated[FORGET][unit] * cell + activated[INPUT][unit] * activated[CANDIDATE][unit];
      gates[at] = state[unit] = activated[OUTPUT][unit] * tanhf(cell);
    }
  }
}
