// SPDX-License-Identifier: GPL-2.0
// V8 compiles hot(), which then runs for most of the time. The test knows that its loop is on line 5.
function hot(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

for (let i = 0; i < 400; i++) hot(i < 200 ? 1000 : 20000);
