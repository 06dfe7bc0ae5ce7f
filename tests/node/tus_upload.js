// Usage: node tus_upload.js FILE OPTIONS_JSON. Prints the upload's URL once it is whole.
import { createReadStream } from "node:fs";
import { Upload } from "tus-js-client";

const upload = new Upload(createReadStream(process.argv[2]), {
  ...JSON.parse(process.argv[3]),
  onSuccess: () => console.log(upload.url),
  onError: (error) => {
    console.error(error.message);
    process.exit(1);
  },
});
upload.start();
