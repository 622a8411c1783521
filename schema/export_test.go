package schema

// JSONPackage lets a test's own type stand in for those of gorm.io/datatypes.
var JSONPackage = &jsonPackage
