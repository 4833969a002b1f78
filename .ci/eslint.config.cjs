const { configs } = require("@eslint/js");

module.exports = [
  configs.recommended,
  // tsc finds undefined names, and knows those that the page's other scripts declare.
  { rules: { "no-undef": "off", eqeqeq: ["error", "smart"], "no-var": "error" } },
  {
    files: ["src/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-unused-vars": ["error", { vars: "local" }] },
  },
];
