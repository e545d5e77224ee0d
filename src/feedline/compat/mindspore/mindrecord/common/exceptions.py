"""`mindspore.mindrecord.common.exceptions`."""


class MindRecordException(Exception):
    """The base of these errors. As in MindSpore, trouble with the files themselves is a RuntimeError."""


class ParamTypeError(MindRecordException):
    """An argument has the wrong type."""


class ParamValueError(MindRecordException):
    """An argument has a value that is not allowed."""


class MRMInvalidSchemaError(MindRecordException):
    """A schema is not one that MindRecord can store."""


class MRMDefineIndexError(MindRecordException):
    """A field that cannot be indexed was given as an index field."""


class MRMDefineCategoryError(MindRecordException):
    """A field that is not indexed was given as the category field."""


# Programs name these in `except` clauses, but nothing here raises them.
_ONLY_CAUGHT = """
    DbConnectionError MRMAddIndexError MRMAddSchemaError MRMBuildSchemaError MRMCloseError MRMCommitError
    MRMDefineBlobError MRMFetchCandidateFieldsError MRMFetchDataError MRMFinishError MRMGenerateIndexError
    MRMGetMetaError MRMIndexGeneratorError MRMInitSegmentError MRMInvalidHeaderSizeError MRMInvalidPageSizeError
    MRMLaunchError MRMOpenError MRMOpenForAppendError MRMReadCategoryInfoError MRMSetHeaderError
    MRMUnsupportedSchemaError MRMValidateDataError MRMWriteDatasetError ParamMissError PathNotExistsError
    UnknownError
"""
globals().update({name: type(name, (MindRecordException,), {"__module__": __name__}) for name in _ONLY_CAUGHT.split()})
